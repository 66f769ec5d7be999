// PyTorch's kernels that assert something of a tensor's values: where each keeps the tensor and its
// limit.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>

#include "shim/frameworks/torch/launch_reader.hpp"
#include "shim/state/kernels/kernel.hpp"

namespace cudaguard::torch {

/// Some operators test a tensor in three steps: a reduction, a comparison, and a kernel that only
/// asserts the outcome. This remembers the first two for the third. Thread-safe.
class RecentLaunches {
 public:
  struct Step {
    log::OperationRecord launch{};
    View input;
    std::array<uint64_t, 2> outputs{};
    std::optional<int64_t> compared_with;
    bool trusted = false;
  };

  void add(Step step);
  /// Those of the same thread and stream, the latest first.
  std::vector<Step> just_before(const log::OperationRecord& launch) const;

 private:
  mutable std::mutex mutex_;
  std::deque<Step> steps_;
};

/// What an entry of the table is given, and fills in.
struct Reading : LaunchReader {
  RecentLaunches& recent;
  std::vector<RangeCheck> checks;
};

struct Entry {
  /// The kernel's name holds both.
  std::array<std::string_view, 2> name_parts;
  /// The kinds of its parameters, as in ParameterType. A '*' at the end stands for any more.
  std::string_view signature;
  void (*read)(Reading&);
};

std::span<const Entry> entries();

/// What the table knows of one kernel. Thread-safe.
class CheckedKernel {
 public:
  void recognise(const KernelTypes& types);

  std::vector<RangeCheck> checks_for(const LaunchReader& launch, RecentLaunches& recent) const;

  /// A launch in which the entry saw bad values ended well, so the entry misreads this kernel.
  void contradict() { contradicted_ = true; }

  const Entry* entry = nullptr;
  bool signature_fits = false;
  /// The first pointer inside its structs is the one that it writes through.
  bool output_comes_first = false;

 private:
  std::atomic<bool> contradicted_{false};
};

/// Adds to a kernel what is known of it if it is one of PyTorch's. `recent` must outlive it.
void recognise_kernel(Kernel& kernel, RecentLaunches& recent);

}  // namespace cudaguard::torch
