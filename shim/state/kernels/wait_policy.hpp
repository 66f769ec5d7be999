// Whether a kernel's launches are worth waiting for. Some can finish only after their launch has
// returned, and waiting out each of those would slow a correct program to a crawl.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

namespace cudaguard {

/// Thread-safe; a race costs at most one wait too many or too few.
class WaitPolicy {
 public:
  static constexpr int kMostStalls = 3;

  void never_wait() { never_ = true; }

  /// Call it once for each launch.
  bool waits_this_time() { return !never_ && (skips_left_ <= 0 || skips_left_-- <= 0); }

  /// It outlasted the wait on an idle stream. It may only have been slow once, so it is tried again
  /// after 16 launches, then after 256, and so on.
  void outlasted() { skips_left_ = skips_ = std::clamp<int64_t>(16 * skips_, 16, INT32_MAX); }
  void finished_in_time() { skips_.store(0, std::memory_order_relaxed); }

  /// A wait ran out, and earlier work that the shim does not follow may have been the reason.
  void doubt() { is_doubted_ = true; }
  bool wants_idle_stream() const { return is_doubted_; }

  /// The work ahead of it outlasted the wait.
  void stalled() { ++stalls_; }
  bool often_stalls() const { return stalls_ >= kMostStalls; }

 private:
  std::atomic<bool> never_{false};
  std::atomic<bool> is_doubted_{false};
  std::atomic<int64_t> skips_{0};
  std::atomic<int64_t> skips_left_{0};
  std::atomic<int64_t> stalls_{0};
};

}  // namespace cudaguard
