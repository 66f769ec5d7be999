// Buffers that were never freed, by the place where they were allocated.
#pragma once

#include <map>
#include <mutex>
#include <span>

#include "shim/state/memory/shadow_map.hpp"

namespace cudaguard {

/// Thread-safe.
class Leaks {
 public:
  struct Site {
    log::BufferRecord first{};
    uint64_t buffers = 0;
    uint64_t bytes = 0;
  };

  /// A module's variables, a graph's memory and an allocator's cache are not the program's to free.
  void add(std::span<const ShadowMap::Buffer> buffers) {
    const std::lock_guard lock(mutex_);
    for (const ShadowMap::Buffer& buffer : buffers) {
      if (buffer.owner || buffer.is_segment || buffer.record.kind == log::BufferKind::kGraph)
        continue;
      Site& site = sites_[buffer.record.allocated_at];
      if (site.buffers++ == 0) site.first = buffer.record;
      site.bytes += buffer.record.size;
    }
  }

  /// The largest first.
  std::vector<Site> sites() const {
    const std::lock_guard lock(mutex_);
    std::vector<Site> all;
    for (const auto& [stack, site] : sites_) all.push_back(site);
    std::stable_sort(all.begin(), all.end(),
                     [](const Site& a, const Site& b) { return a.bytes > b.bytes; });
    return all;
  }

 private:
  mutable std::mutex mutex_;
  std::map<log::StackId, Site> sites_;
};

}  // namespace cudaguard
