// One operand of a call to a closed library, as the call's arguments describe it.
#pragma once

#include <algorithm>

#include "common/format/records.hpp"

namespace cudaguard::log {

enum OperandFlag : uint32_t {
  kOperandWritten = 1U << 0,
  kOperandIsScratch = 1U << 1,  ///< The library need not use all of it.
  kOperandIsWrong = 1U << 2,    ///< The shadow map alone proves that.
};

/// Inside an incident, the offending one first. It is a batch of matrices, each of `lines` runs of
/// `length` elements. Tail: the names that the library's manual has for the operand and for its
/// five sizes, in their order here, each ended by a zero byte.
struct OperandRecord {
  static constexpr RecordType kType = RecordType::kOperand;
  /// Holds any offset that the sizes can give.
  using Offset = __int128;

  uint64_t address = 0;
  int64_t length = 0;
  int64_t lines = 1;
  int64_t leading = 0;  ///< The elements from one line to the next.
  int64_t batches = 1;
  int64_t stride = 0;  ///< The elements from one matrix to the next. It may be negative.
  /// The live memory that `address` lies in. Both are zero if there is none.
  uint64_t room_start = 0;
  uint64_t room_end = 0;
  uint64_t entry = 0;  ///< From 1, if `address` was read from an array of pointers.
  uint32_t element_bits = 8;
  uint32_t flags = 0;

  bool is_empty() const { return length <= 0 || lines <= 0 || batches <= 0; }

  /// Rounded up. A size that no address space holds is cut down to another such size.
  Offset bytes(Offset elements) const {
    constexpr Offset kFar = Offset{1} << 72;
    return (std::clamp(elements, -kFar, kFar) * element_bits + 7) >> 3;
  }
  Offset matrix_bytes() const { return bytes((Offset{lines} - 1) * leading + length); }
  Offset start_of(Offset batch) const { return address + bytes(batch * stride); }
  /// The lowest byte of all matrices, and the one behind the highest.
  Offset start() const { return start_of(stride < 0 ? Offset{batches} - 1 : 0); }
  Offset end() const { return start_of(stride > 0 ? Offset{batches} - 1 : 0) + matrix_bytes(); }
  bool fits() const { return start() >= room_start && end() <= room_end; }

  /// The same bytes, in the form of a copy's.
  Extent extent() const {
    const auto word = [](Offset size) {
      return static_cast<uint64_t>(std::clamp<Offset>(size, 0, ~uint64_t{0}));
    };
    return {.address = word(start()),
            .width = word(bytes(length)),
            .rows = word(lines),
            .pitch = word(bytes(leading)),
            .slices = stride == 0 ? 1 : word(batches),
            .slice_pitch = word(bytes(stride < 0 ? -Offset{stride} : stride)),
            .written = (flags & kOperandWritten) != 0};
  }
};

static_assert(sizeof(OperandRecord) == 80);

/// A signed 32-bit offset that overflows leaves its pointer 2^32 elements too low. These are the
/// sizes of the elements for which the shim records what lies that far above a call's pointer.
inline constexpr std::array<uint64_t, 5> kWrappedElementSizes = {1, 2, 4, 8, 16};

constexpr uint64_t unwrapped(uint64_t address, uint64_t element_size) {
  return address + (element_size << 32);
}

/// Whether such an offset from `arena` leads to the address.
constexpr bool is_wrapped_from(const BufferRecord& arena, uint64_t address, uint64_t element_size) {
  return arena.address > address && arena.address - address <= element_size << 31 &&
         (arena.address - address) % element_size == 0 &&
         unwrapped(address, element_size) - arena.address < arena.size;
}

}  // namespace cudaguard::log
