// The words of pinned memory in which one context's streams and graphs leave their progress marks.
#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "shim/device/pinned_memory.hpp"

namespace cudaguard {

/// Thread-safe. Hold it by a shared pointer.
class MarkBoard : public std::enable_shared_from_this<MarkBoard> {
 public:
  /// Pins more memory in the current context, enough for `count` words at least.
  bool grow(const Driver& driver, size_t count = 0);
  bool is_ready() const { return is_ready_; }

  /// All zero. Null without room. Let go of them only when the device will write them no more.
  std::shared_ptr<const MarkWords> take(size_t count);

 private:
  std::mutex mutex_;
  std::atomic<bool> is_ready_{false};
  std::vector<std::unique_ptr<PinnedMemory>> pages_;
  MarkWords rest_;  ///< Of the last page.
  size_t rest_count_ = 0;
  std::multimap<size_t, MarkWords> returned_;  ///< By their number, a power of two.
};

}  // namespace cudaguard
