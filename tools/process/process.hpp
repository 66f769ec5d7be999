// Starts programs.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

namespace cudaguard::launcher {

inline constexpr int kCannotExecute = 126;
inline constexpr int kNotFound = 127;

/// Becomes the program. If that fails, says why and exits as a shell would.
[[noreturn]] void become(char** command);

/// Runs the program to its end, passing signals on to it. Returns its status, as a shell would.
int supervise(char** command);

struct Captured {
  int status = 0;
  std::string output;
};

/// Runs a program for its standard output; its stderr is dropped. `prepare` runs in the child.
Captured capture(std::vector<std::string> command, std::chrono::seconds limit,
                 const std::function<void()>& prepare);

}  // namespace cudaguard::launcher
