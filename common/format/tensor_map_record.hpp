// What a tensor map was encoded from. The map's own bytes are opaque, and are never interpreted.
#pragma once

#include <algorithm>

#include "common/format/records.hpp"

namespace cudaguard::log {

inline constexpr size_t kTensorMapSize = 128;

/// Inside an incident: a tensor map among the arguments of one of its subjects.
struct TensorMapRecord {
  static constexpr RecordType kType = RecordType::kTensorMap;
  static constexpr size_t kMostDimensions = 5;

  Sequence operation;  ///< The subject's `sequence`.
  Sequence encoded;
  uint64_t address;
  std::array<uint64_t, kMostDimensions> sizes;        ///< In elements, innermost first.
  std::array<uint64_t, kMostDimensions - 1> strides;  ///< In bytes, from the second dimension on.
  uint32_t node;                                      ///< The subject's.
  uint32_t offset;                                    ///< In the subject's arguments.
  StackId encoded_at;
  uint8_t dimensions;
  uint8_t element_bits;  ///< Zero for a type that this release does not know.
  uint16_t is_interleaved;

  size_t rank() const { return std::clamp<size_t>(dimensions, 1, kMostDimensions); }

  /// From the first byte to just behind the last. It saturates, and is zero if it cannot be told.
  uint64_t span() const {
    if (element_bits == 0 || is_interleaved != 0) return 0;
    uint64_t bytes = 0;
    bool wraps = __builtin_mul_overflow(sizes[0], element_bits, &bytes);
    bytes = bytes / 8 + (bytes % 8 != 0 ? 1 : 0);
    for (size_t i = 1; i < rank(); ++i) {
      uint64_t step = 0;
      wraps = wraps || __builtin_mul_overflow(sizes[i] - 1, strides[i - 1], &step) ||
              __builtin_add_overflow(bytes, step, &bytes);
    }
    return wraps ? ~uint64_t{0} : bytes;
  }
  uint64_t last_byte() const {
    return address + std::min(std::max<uint64_t>(span(), 1) - 1, ~address);
  }
};
static_assert(sizeof(TensorMapRecord) == 112);

}  // namespace cudaguard::log
