// Which bytes of one memory are known while a block runs. Each block starts from the snapshots,
// which is what it would see if it ran first.
#pragma once

#include <array>
#include <unordered_map>

#include "tools/report/replay/scene.hpp"

namespace cudaguard::replay {

/// Shared or local memory. The front end has the values.
class KnownBytes {
 public:
  void forget() { known_.clear(); }
  bool has(uint64_t address, uint32_t size) const {
    return address + size <= known_.size() &&
           std::string_view(&known_[address], size).find('\0') == std::string_view::npos;
  }
  void set(uint64_t address, uint32_t size, bool is_known) {
    if (known_.size() < address + size) known_.resize(address + size);
    known_.replace(address, size, size, is_known ? '\1' : '\0');
  }
  void copy(uint64_t from, uint64_t to, uint32_t size) {
    known_.resize(std::max<size_t>(known_.size(), std::max(from, to) + size));
    known_.replace(to, size, known_.substr(from, size));
  }

 private:
  std::string known_;
};

class GlobalKnowledge {
 public:
  void reset();

  /// `is_constant`: the compiler has proved that the kernel does not write there.
  std::optional<uint64_t> load(const Object& object, uint64_t address, uint32_t size,
                               bool is_constant) const;
  void store(const Object& object, uint64_t address, uint32_t size, std::optional<uint64_t> value);
  /// Something may have been written anywhere in the object or, if that is null, anywhere at all.
  void spoil(const Object* object);
  /// Whether the element is still the snapshot's.
  bool is_original(uint64_t address) const;

 private:
  static constexpr uint64_t kLineSize = 64;
  static constexpr int16_t kOriginal = -1;
  static constexpr int16_t kUnknown = -2;

  std::unordered_map<uint64_t, std::array<int16_t, kLineSize>> lines_;
  std::vector<const Object*> spoilt_;
};

}  // namespace cudaguard::replay
