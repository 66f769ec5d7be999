// Names one stream of the process, which a handle alone does not.
#pragma once

#include <cuda.h>
#include <compare>
#include "shim/base/thread_id.hpp"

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
  /// The key as one word, for where there is no room for more.
  uint64_t identity() const { return reinterpret_cast<uint64_t>(handle) ^ (uint64_t{thread} << 4); }
  // NOLINTNEXTLINE(modernize-use-nullptr): it misreads the generated comparison.
  auto operator<=>(const StreamKey&) const = default;
};

}  // namespace cudaguard
