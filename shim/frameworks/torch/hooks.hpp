// All that the shim does for PyTorch, besides reading its kernels' arguments.
#pragma once

#include <set>

#include "common/format/options.hpp"
#include "shim/frameworks/torch/library.hpp"
#include "shim/state/python/interpreter.hpp"
#include "shim/state/recorder/recorder.hpp"

namespace cudaguard::torch {

inline constexpr std::chrono::seconds kLongestDescription{5};

/// Thread-safe.
class Hooks {
 public:
  Hooks(const Options& options, Recorder& recorder);

  /// Hooks PyTorch if it has been loaded since the last call.
  void look();

  /// Has Python describe the tensors at these addresses, for an incident that is in the log. That
  /// takes the GIL, so it has a time limit. `in_launch`: this thread is inside the failing launch.
  void describe(log::IncidentRecord& incident, const std::set<uint64_t>& addresses, bool in_launch);

 private:
  void write_line(log::IncidentRecord& incident, const std::string& line);

  const Options& options_;
  Recorder& recorder_;
  std::optional<python::Interpreter> interpreter_;
  std::optional<Library> library_;  ///< Set before `found_`.
  std::mutex mutex_;
  uint64_t generation_ = 0;
  std::atomic<bool> found_{false};
};

}  // namespace cudaguard::torch
