// Words of pinned memory that the device writes as it gets on, and that the host reads.
#pragma once

#include <cuda.h>
#include <atomic>
#include <cstdint>

namespace cudaguard {

/// A word that the device may be writing or reading.
inline uint32_t load_shared(const uint32_t& word) {
  return std::atomic_ref(const_cast<uint32_t&>(word)).load();
}
inline void store_shared(uint32_t& word, uint32_t value) { std::atomic_ref(word).store(value); }

struct MarkWords {
  static constexpr uint32_t kSeal = 0x6d61726b;

  uint32_t* words = nullptr;
  CUdeviceptr on_device = 0;
  const uint32_t* seal = nullptr;

  uint32_t at(size_t index) const { return load_shared(words[index]); }
  CUdeviceptr address(size_t index) const { return on_device + index * sizeof *words; }
  /// False if a fault has taken the memory's contents with it.
  bool are_intact() const { return load_shared(*seal) == kSeal; }
};

}  // namespace cudaguard
