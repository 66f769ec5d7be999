// Runs a command so that the program cannot notice: it gets no SIGCHLD, its wait() sees no child,
// its fork handlers do not run, and no descriptor is added to its table or passed on.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

namespace cudaguard {

struct ChildEnd {
  enum Kind { kNotStarted, kExited, kKilled, kTimedOut };
  Kind kind = kNotStarted;
  int code = 0;  ///< The errno, the exit status or the signal.
  size_t output_size = 0;
  bool printed = false;
  std::string output;  ///< Filled in last.
};

struct ChildJob {
  std::vector<std::string> words;  ///< The first is the command's path.
  std::vector<std::string> environment;
  std::vector<std::string_view> input;
  std::chrono::milliseconds limit{};
  /// If so, its stdout and stderr are copied to the program's stderr. That happens even if the
  /// program has been killed in the meantime. It must not allocate.
  bool (*is_to_be_printed)(const ChildEnd&) = nullptr;
  /// Its stderr is the program's own, and it is in the program's process group.
  bool shares_terminal = false;
};

/// Waits for it. The calling thread handles no signal in that time.
ChildEnd run_hidden(ChildJob job);

/// Runs `body`, which opens a file or two and returns an errno or zero. If the program has used up
/// its descriptors, it runs once more, in a hidden child that shares the memory but has free ones.
int with_spare_descriptors(const std::function<int()>& body);

}  // namespace cudaguard
