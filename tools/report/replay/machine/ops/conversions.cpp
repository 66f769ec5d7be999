// Conversions between integers and floats of all sizes.
#include <algorithm>

#include "tools/report/replay/machine/ops/float_rules.hpp"

namespace cudaguard::replay::machine {
namespace {

enum Real : uint32_t { kSingle, kDouble, kHalf, kBrain };

/// A conversion's mode, from bit 8 on. The bits below are those of all float operations.
struct Conversion {
  uint32_t flags : 8;
  Real from : 2;
  Real to : 2;
  uint32_t integer_bits : 7;
  uint32_t is_signed : 1;
  uint32_t shift : 5;  ///< Of the source within its register.
  ptx::Rounding rounding : 7;

  static Conversion of(uint32_t mode) { return std::bit_cast<Conversion>(mode); }
  uint32_t mode() const { return std::bit_cast<uint32_t>(*this); }
};

Real take_real(Decoder& d) {
  return static_cast<Real>(std::max(d.take_one_of({"F32", "F64", "F16", "BF16"}), 0));
}

void take_integer(Decoder& d, Conversion& conversion) {
  const int type = d.take_one_of({"U8", "S8", "U16", "S16", "U32", "S32", "U64", "S64"});
  conversion.integer_bits = type < 0 ? 32 : 8 << type / 2;
  conversion.is_signed = type < 0 || type % 2 == 1;
}

ptx::Rounding take_rounding_to_integer(Decoder& d) {
  using enum ptx::Rounding;
  return std::array{kNearest, kDown, kUp,
                    kTowardZero}[d.take_one_of({"FLOOR", "CEIL", "TRUNC"}) + 1];
}

ptx::Rounding take_rounding_to_real(Decoder& d) {
  using enum ptx::Rounding;
  const int mode = d.take_rounding();
  return mode == FE_DOWNWARD     ? kDown
         : mode == FE_UPWARD     ? kUp
         : mode == FE_TOWARDZERO ? kTowardZero
                                 : kNearest;
}

Pair<RowId> result_of(Decoder& d, bool is_wide) {
  return is_wide ? d.wide_result() : Pair<RowId>{d.result(), kDiscarded};
}

Pair<Source> real_source(Decoder& d, Conversion& conversion) {
  if (conversion.from == kDouble) return d.double_real();
  if (conversion.from == kSingle) return {d.real(), {}};
  conversion.shift = d.take_suffix("H1") ? 16 : 0;
  return {d.real(conversion.from == kHalf ? FloatFormat::kHalf : FloatFormat::kBrain), {}};
}

double read_real(Conversion c, uint32_t low, uint32_t high) {
  if (c.from == kDouble) return as_double(low, high);
  if (c.from == kSingle) return as_float(c.flags, low);
  return ptx::widen(low >> c.shift, small_type(c.from == kBrain ? kIsBrainFloat : 0));
}

/// A long double holds every source exactly, and the host rounds it as the operation says.
std::array<uint32_t, 2> write_real(Conversion c, long double value) {
  if (c.to == kDouble) return bits_of(static_cast<double>(value));
  if (c.to == kSingle) return {bits_of(c.flags, static_cast<float>(value)), 0};
  return {ptx::narrow(static_cast<double>(value), small_type(c.to == kBrain ? kIsBrainFloat : 0),
                      c.rounding),
          0};
}

void integer_to_real(Decoder& d) {
  Conversion conversion{.to = take_real(d), .rounding = take_rounding_to_real(d)};
  take_integer(d, conversion);
  const Pair<RowId> result = result_of(d, conversion.to == kDouble);
  conversion.shift = d.take_suffix("B1")                          ? 8
                     : d.take_suffix("B2") || d.take_suffix("H1") ? 16
                     : d.take_suffix("B3")                        ? 24
                                                                  : 0;
  Decoder::require(!d.peek().is_negated || d.peek().kind == Operand::kNumber);
  const Pair<Source> source = conversion.integer_bits == 64 ? d.wide() : Pair<Source>{d.word(), {}};
  d.emit(
      {result.low, result.high}, {source.low, source.high},
      [](uint32_t mode, uint32_t low, uint32_t high) {
        const Conversion c = Conversion::of(mode);
        const int spare = 64 - c.integer_bits;
        const uint64_t bits = joined(low, high) >> c.shift << spare;
        return write_real(c, c.is_signed != 0
                                 ? static_cast<long double>(static_cast<int64_t>(bits) >> spare)
                                 : static_cast<long double>(bits >> spare));
      },
      conversion.mode());
}

/// It saturates. A NaN gives the top bit alone, or with NTZ zero.
void real_to_integer(Decoder& d) {
  constexpr uint32_t kNanIsZero = 1;
  Conversion conversion{.flags = take_float_flags(d) | (d.take("NTZ") ? kNanIsZero : 0),
                        .from = take_real(d),
                        .rounding = take_rounding_to_integer(d)};
  take_integer(d, conversion);
  const Pair<RowId> result = result_of(d, conversion.integer_bits == 64);
  const Pair<Source> source = real_source(d, conversion);
  d.emit(
      {result.low, result.high}, {source.low, source.high},
      [](uint32_t mode, uint32_t low, uint32_t high) {
        const Conversion c = Conversion::of(mode);
        const double value = read_real(c, low, high);
        const uint64_t top_bit = uint64_t{1} << (c.integer_bits - 1);
        if (std::isnan(value)) return halves((c.flags & kNanIsZero) != 0 ? 0 : top_bit);
        const long double half = top_bit;
        const long double whole = ptx::round_to_integer(value, c.rounding);
        return halves(c.is_signed != 0
                          ? static_cast<int64_t>(std::clamp(whole, -half, half - 1))
                          : static_cast<uint64_t>(std::clamp(whole, 0.0L, 2 * half - 1)));
      },
      conversion.mode());
}

/// F2F, and FRND, which rounds to a whole number.
void real_to_real(Decoder& d) {
  constexpr uint32_t kRoundsToWhole = 1;
  const bool rounds = d.opcode().ends_with("FRND");
  Conversion conversion{.flags = take_float_flags(d) | (rounds ? kRoundsToWhole : 0)};
  conversion.to = take_real(d);
  conversion.from = rounds ? conversion.to : take_real(d);
  conversion.rounding = rounds ? take_rounding_to_integer(d) : take_rounding_to_real(d);
  const Pair<RowId> result = result_of(d, conversion.to == kDouble);
  const Pair<Source> source = real_source(d, conversion);
  d.emit(
      {result.low, result.high}, {source.low, source.high},
      [](uint32_t mode, uint32_t low, uint32_t high) {
        const Conversion c = Conversion::of(mode);
        const double value = read_real(c, low, high);
        return write_real(
            c, (c.flags & kRoundsToWhole) != 0 ? ptx::round_to_integer(value, c.rounding) : value);
      },
      conversion.mode());
}

void conversion_not_computed(Decoder& d) {
  d.take_all_modifiers();
  d.unknown(d.results(1));
  d.skip_operands();
}

/// F2FP. The 8-bit and smaller formats, and TF32, are not computed.
void pack_reals(Decoder& d) {
  if (!d.take("PACK_AB") || d.take_one_of({"RELU", "SATFINITE"}) >= 0)
    return conversion_not_computed(d);
  Conversion conversion{.to = d.take("BF16") ? kBrain : kHalf,
                        .rounding = take_rounding_to_real(d)};
  d.ignore({"F16", "F32"});
  const RowId result = d.result();
  d.emit(
      {result}, {d.real(), d.real()},
      [](uint32_t mode, uint32_t high, uint32_t low) {
        const Conversion c = Conversion::of(mode);
        return write_real(c, as_float(0, high))[0] << 16 | write_real(c, as_float(0, low))[0];
      },
      conversion.mode());
}

constexpr auto kConversionOpcodes = std::to_array<Opcode>({
    {"F2F", of_floats<real_to_real>, true},
    {"F2FP", of_floats<pack_reals>, true},
    {"F2I", of_floats<real_to_integer>, true},
    {"F2IP", conversion_not_computed, true},
    {"FRND", of_floats<real_to_real>, true},
    {"I2F", integer_to_real, true},
    {"I2FP", integer_to_real, true},
    {"I2I", conversion_not_computed, true},
    {"I2IP", conversion_not_computed, true},
    {"VABSDIFF4", conversion_not_computed},
});

}  // namespace

std::span<const Opcode> conversion_opcodes() { return kConversionOpcodes; }

}  // namespace cudaguard::replay::machine
