// Small buffers that the program has freed, and the driver has not been given back yet.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "shim/state/memory/shadow_map.hpp"

namespace cudaguard {

/// Thread-safe. Whoever takes a buffer out frees it.
class Quarantine {
 public:
  using Buffer = ShadowMap::Buffer;

  void add(const Buffer& buffer);
  bool is_empty() const { return bytes_ == 0; }
  /// The one that holds this byte, if only in its padding.
  ShadowMap::Ref at(uint64_t address) const;

  /// The first to be freed, while all together are larger than `budget`.
  std::optional<Buffer> take_oldest(uint64_t budget);
  /// Those that overlap the range.
  std::vector<Buffer> take(uint64_t address, uint64_t size);
  void forget_context(const void* context);

 private:
  using Map = std::map<uint64_t, ShadowMap::Ref>;

  Map::iterator remove(Map::iterator buffer);

  mutable std::mutex mutex_;
  Map buffers_;
  std::map<log::Sequence, uint64_t> by_age_;
  std::atomic<uint64_t> bytes_{0};
};

}  // namespace cudaguard
