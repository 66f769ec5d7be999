// The tensor maps that the program has encoded. A map is opaque, and programs copy it freely, so it
// is known again by the value of its bytes.
#pragma once

#include <atomic>
#include <bitset>
#include <unordered_map>

#include "common/format/tensor_map_record.hpp"
#include "shim/base/locks.hpp"
#include "shim/log/dictionary.hpp"

namespace cudaguard {

struct TensorMap {
  log::TensorMapRecord record{};
  log::Dictionary::Hold stack_hold;
};

/// Thread-safe. A map is kept until kGeneration others have been encoded or launched since its own
/// last use, and at most until twice as many have.
class TensorMaps {
 public:
  static constexpr size_t kGeneration = 8192;

  explicit TensorMaps(log::RecordWriter& writer) : writer_(writer) {}

  /// `bytes` are the map's own, log::kTensorMapSize of them.
  void add(const void* bytes, const TensorMap& map);
  std::optional<TensorMap> find(const void* bytes);

  /// The maps among a launch's arguments, each with its offset.
  std::vector<TensorMap> find_in(std::string_view arguments) {
    if (arguments.size() < log::kTensorMapSize || !has_any_.load(std::memory_order_relaxed))
      return {};
    return search(arguments);
  }

 private:
  static constexpr int kFilterBits = 18;

  using Key = std::array<char, log::kTensorMapSize>;
  struct Hash {
    size_t operator()(const Key& key) const {
      return std::hash<std::string_view>()({key.data(), key.size()});
    }
  };
  struct Generation {
    std::unordered_map<Key, TensorMap, Hash> maps;
    /// By a hash of each map's first bytes. It spares most places in the arguments a lookup.
    std::bitset<size_t{1} << kFilterBits> filter;
  };

  static Key key_of(const void* bytes);
  static size_t filter_index(const void* bytes);
  std::vector<TensorMap> search(std::string_view arguments);
  // The mutex is held for these.
  const TensorMap* look_up(const void* bytes);
  const TensorMap& insert(const Key& key, const TensorMap& map);

  log::RecordWriter& writer_;
  std::atomic<bool> has_any_{false};
  FastMutex mutex_;
  std::unique_ptr<Generation> newer_;  ///< Both are null until the first map comes.
  std::unique_ptr<Generation> older_;
};

}  // namespace cudaguard
