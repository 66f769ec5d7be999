#include "shim/state/memory/tensor_maps.hpp"

#include <cstring>
#include <utility>

namespace cudaguard {
namespace {

/// The first two words of a map. Triton clears one bit of them after the encoding, to get around a
/// defect of some drivers, so that bit is left out of every comparison.
std::array<uint64_t, 2> head_of(const void* bytes) {
  constexpr uint64_t kClearedByPrograms = 1U << 21;
  std::array<uint64_t, 2> words{};
  std::memcpy(words.data(), bytes, sizeof words);
  return {words[0], words[1] & ~kClearedByPrograms};
}

}  // namespace

TensorMaps::Key TensorMaps::key_of(const void* bytes) {
  Key key;
  const auto head = head_of(bytes);
  std::memcpy(key.data(), bytes, key.size());
  std::memcpy(key.data(), head.data(), sizeof head);
  return key;
}

size_t TensorMaps::filter_index(const void* bytes) {
  constexpr uint64_t kMixer = 0x9e3779b97f4a7c15U;
  const auto [first, second] = head_of(bytes);
  return (first * kMixer + second) * kMixer >> (64 - kFilterBits);
}

void TensorMaps::add(const void* bytes, const TensorMap& map) {
  const Key key = key_of(bytes);
  const std::lock_guard lock(mutex_);
  if (!newer_) {
    older_ = std::make_unique<Generation>();
    newer_ = std::make_unique<Generation>();
  }
  insert(key, map);
  has_any_ = true;
}

std::optional<TensorMap> TensorMaps::find(const void* bytes) {
  const std::lock_guard lock(mutex_);
  const TensorMap* map = look_up(bytes);
  return map ? std::optional(*map) : std::nullopt;
}

// A map is aligned on the device, but the arguments need not start at so round an address there.
std::vector<TensorMap> TensorMaps::search(std::string_view arguments) {
  constexpr size_t kStep = 16;
  std::vector<TensorMap> found;
  const std::lock_guard lock(mutex_);
  for (size_t at = 0; at + log::kTensorMapSize <= arguments.size();) {
    const TensorMap* map = look_up(&arguments[at]);
    if (map) found.emplace_back(*map).record.offset = at;
    at += map ? log::kTensorMapSize : kStep;
  }
  return found;
}

const TensorMap* TensorMaps::look_up(const void* bytes) {
  const size_t index = filter_index(bytes);
  if (!newer_ || (!newer_->filter[index] && !older_->filter[index])) return nullptr;
  const Key key = key_of(bytes);
  if (const auto known = newer_->maps.find(key); known != newer_->maps.end()) return &known->second;
  const auto old = older_->maps.extract(key);
  return old ? &insert(key, old.mapped()) : nullptr;
}

const TensorMap& TensorMaps::insert(const Key& key, const TensorMap& map) {
  older_->maps.erase(key);
  if (newer_->maps.size() == kGeneration && !newer_->maps.contains(key)) {
    if (!older_->maps.empty()) writer_.count(log::Gap::kForgottenTensorMap, older_->maps.size());
    older_ = std::exchange(newer_, std::make_unique<Generation>());
  }
  newer_->filter.set(filter_index(key.data()));
  return newer_->maps.insert_or_assign(key, map).first->second;
}

}  // namespace cudaguard
