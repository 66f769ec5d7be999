// What each of the program's events stands for: the work that it was recorded behind.
#pragma once

#include <cuda.h>

#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "shim/device/pending_work.hpp"
#include "shim/state/memory/stamp.hpp"

namespace cudaguard {

/// Thread-safe.
class Events {
 public:
  /// A stream's host functions and waits for a value, up to some moment.
  struct Holds {
    std::weak_ptr<PendingWork> of_context;
    StreamKey stream;
    PendingWork::Count count = 0;

    void have_ended() const {
      if (const auto pending = of_context.lock()) pending->drained(stream, count);
    }
  };

  struct Behind {
    Precedence launches;
    std::optional<Holds> holds;
  };

  void set(CUevent event, Behind work) {
    const std::lock_guard lock(mutex_);
    if (work.launches.is_empty() && !work.holds) {
      events_.erase(event);
    } else {
      events_.insert_or_assign(event, std::move(work));
    }
  }

  std::optional<Precedence> launches(CUevent event) const {
    const std::lock_guard lock(mutex_);
    const auto found = events_.find(event);
    if (found == events_.end() || found->second.launches.is_empty()) return std::nullopt;
    return found->second.launches;
  }

  std::optional<Holds> holds(CUevent event) const {
    const std::lock_guard lock(mutex_);
    const auto found = events_.find(event);
    return found == events_.end() ? std::nullopt : found->second.holds;
  }

 private:
  mutable std::mutex mutex_;
  std::unordered_map<CUevent, Behind> events_;
};

}  // namespace cudaguard
