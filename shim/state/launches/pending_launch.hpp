// A launch, with all that a finding about it would need.
#pragma once

#include <cuda.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <compare>
#include <memory>

#include "shim/state/kernels/code_table.hpp"
#include "shim/state/kernels/kernel_table.hpp"
#include "shim/state/launches/launch_values.hpp"

namespace cudaguard {

struct StreamKey {
  CUstream handle = nullptr;  ///< Null once the stream is destroyed.
  uint32_t thread = 0;        ///< Tells apart the per-thread streams, which share one handle.

  static StreamKey of(CUstream stream) {
    return {stream, stream == CU_STREAM_PER_THREAD ? thread_id() : 0};
  }
  /// Whether the calling thread can name it.
  bool is_reachable() const { return handle && *this == of(handle); }
  bool has_lost_its_thread() const {
    return thread != 0 && syscall(SYS_tgkill, getpid(), thread, 0) != 0;
  }
  // NOLINTNEXTLINE(modernize-use-nullptr): it misreads the generated comparison.
  auto operator<=>(const StreamKey&) const = default;
};

struct GraphRun;

struct PendingLaunch {
  log::Operation operation;
  log::RecordWriter::RingPlace place;
  std::shared_ptr<Kernel> kernel;              ///< Null for a node that is a copy or set.
  std::shared_ptr<const LaunchValues> values;  ///< These may be null too.
  std::shared_ptr<Code> code;
  std::shared_ptr<const GraphRun> graph;
  /// For a node: its tensors that were made in the capture, as they were then.
  std::vector<log::BufferRecord> private_tensors;
  log::Dictionary::Hold stack_hold;  ///< For a node, which may fail long after it was captured.
};

/// One that other threads can see. Nothing else in it changes then.
struct SharedLaunch : PendingLaunch {
  /// The launching thread is still inside the call, and will see its error.
  std::atomic<bool> is_attended{true};
};

}  // namespace cudaguard
