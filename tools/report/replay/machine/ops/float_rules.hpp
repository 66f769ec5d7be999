// What the floating-point opcodes share.
#pragma once

#include "tools/ptx/ops/floats.hpp"
#include "tools/report/replay/machine/decoder.hpp"

namespace cudaguard::replay::machine {

// The bits of an operation's mode. The lowest four are a comparison's.
inline constexpr uint32_t kFlushes = 1U << 4;
inline constexpr uint32_t kSaturates = 1U << 5;
inline constexpr uint32_t kIsBrainFloat = 1U << 6;

inline uint32_t take_float_flags(Decoder& d) {
  return (d.take("FTZ") ? kFlushes : 0) | (d.take("SAT") ? kSaturates : 0);
}

inline float as_float(uint32_t mode, uint32_t bits) {
  const auto value = std::bit_cast<float>(bits);
  return (mode & kFlushes) != 0 ? ptx::flushed(value) : value;
}

inline double as_double(uint32_t low, uint32_t high) {
  return std::bit_cast<double>(joined(low, high));
}

inline uint32_t bits_of(uint32_t mode, float value) {
  if ((mode & kFlushes) != 0) value = ptx::flushed(value);
  return std::bit_cast<uint32_t>((mode & kSaturates) != 0 ? ptx::saturated(value)
                                                          : ptx::canonical(value));
}

inline std::array<uint32_t, 2> bits_of(double value) {
  return halves(std::bit_cast<uint64_t>(value));
}

inline ptx::Type small_type(uint32_t mode) {
  return {(mode & kIsBrainFloat) != 0 ? ptx::Type::kBrainFloat : ptx::Type::kFloat, 16};
}

/// Its bits say whether it is true for less, equal, greater and unordered.
inline uint32_t take_float_comparison(Decoder& d) {
  const int mode = d.take_one_of({"F", "LT", "EQ", "LE", "GT", "NE", "GE", "NUM", "NAN", "LTU",
                                  "EQU", "LEU", "GTU", "NEU", "GEU", "T"});
  Decoder::require(mode >= 0);
  return mode;
}

template <class T>
uint32_t compare_floats(uint32_t mode, T a, T b) {
  return truth((mode >> (a < b ? 0 : a == b ? 1 : a > b ? 2 : 3) & 1) != 0);
}

/// Whether the minimum or maximum is `a`. A number wins over a NaN, and -0 is less than +0.
template <class T>
bool is_extreme(T a, T b, bool minimum) {
  if (std::isnan(a) || std::isnan(b)) return !std::isnan(a);
  return a == b ? std::signbit(a) == minimum : (a < b) == minimum;
}

/// Tells the report that an element which these operations read is a float.
inline void mark_as_floats(Decoder& d) {
  for (Operation& operation : d.instruction.operations)
    operation.reads_floats = operation.drops_tags = true;
}

/// The decoder of an opcode that reads floats.
template <void Decode(Decoder&)>
void of_floats(Decoder& d) {
  Decode(d);
  mark_as_floats(d);
}

}  // namespace cudaguard::replay::machine
