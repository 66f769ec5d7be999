// The streams of one context on which some kind of work other than launches may be unfinished.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <vector>
#include "shim/cuda/stream_key.hpp"

namespace cudaguard {

/// Thread-safe.
class PendingWork {
 public:
  /// Taken before a stream is asked, so that work which comes in between is not lost.
  using Count = uint64_t;

  void add(StreamKey stream) {
    const std::lock_guard lock(mutex_);
    streams_[stream] = ++count_;
    is_empty_ = false;
  }

  Count now() const { return count_; }
  /// Without a stream, all have.
  void drained(std::optional<StreamKey> stream, Count asked) {
    if (is_empty()) return;
    const std::lock_guard lock(mutex_);
    std::erase_if(streams_, [&](const auto& one) {
      return one.first == stream.value_or(one.first) && one.second <= asked;
    });
    is_empty_ = streams_.empty();
  }

  bool is_empty() const { return is_empty_; }
  bool contains(StreamKey stream) const {
    const std::lock_guard lock(mutex_);
    return streams_.contains(stream);
  }
  std::vector<StreamKey> streams() const {
    const std::lock_guard lock(mutex_);
    std::vector<StreamKey> all;
    for (const auto& [stream, count] : streams_) all.push_back(stream);
    return all;
  }

 private:
  mutable std::mutex mutex_;
  std::map<StreamKey, Count> streams_;
  std::atomic<Count> count_{0};
  std::atomic<bool> is_empty_{true};
};

}  // namespace cudaguard
