// Listens to what the driver prints on stderr, for the text of device assertions.
//
// The driver may print it in any call, on any thread, and through stdio or the descriptor.
// Redirecting descriptor 2 around one sync would miss most of those, and take other threads'
// output. So the driver's own imports of fprintf and its kin are pointed at copies that listen
// and then do the same job. Output is neither delayed nor changed.
#pragma once

#include <mutex>
#include <string>
#include <string_view>
#include <vector>

namespace cudaguard {

/// Thread-safe. Counts the lines of each distinct assertion, and keeps the first.
class AssertionTap {
 public:
  struct Assertion {
    std::string first_line;
    std::string without_thread;
    uint64_t threads = 0;
  };

  /// The one tap of the process, listening to the library that holds `driver_code`.
  static AssertionTap& install(const void* driver_code);

  /// Takes output in pieces of any size.
  void hear(std::string_view text);
  uint64_t lines_heard() const;
  /// Returns the assertions so far, and forgets them.
  std::vector<Assertion> take();

 private:
  void end_line();

  mutable std::mutex mutex_;
  std::string line_;
  std::vector<Assertion> assertions_;
  uint64_t lines_heard_ = 0;
};

}  // namespace cudaguard
