// Arithmetic on registers that hold two halves or two bfloat16s.
#include "tools/report/replay/machine/ops/float_rules.hpp"

namespace cudaguard::replay::machine {
namespace {

/// The compiler's own constants fit a half. How hardware rounds other floats here is not known, so
/// the result is then empty.
std::optional<Source> narrowed_constant(Decoder& d) {
  const bool is_compilers = d.peek().kind == Operand::kConstant && d.peek().bank == 2;
  const Source single = d.real();
  if (!is_compilers) return std::nullopt;
  const RowId both = d.scratch();
  d.emit({both}, {single}, [](uint32_t, uint32_t a) {
    return ptx::narrow(as_float(0, a), small_type(0)) * 0x10001U;
  });
  return Source{both};
}

std::optional<Source> packed_operand(Decoder& d, uint32_t mode) {
  const bool is_single = d.take_suffix("F32");
  const bool repeats_low = d.take_suffix("H0_H0");
  const bool repeats_high = d.take_suffix("H1_H1");
  d.take_suffix("H1_H0");
  if (is_single) return narrowed_constant(d);
  const Source source =
      d.real((mode & kIsBrainFloat) != 0 ? FloatFormat::kBrain : FloatFormat::kHalf);
  if ((!repeats_low && !repeats_high) || source.row == kZeroRow) return source;
  const RowId repeated = d.scratch();
  d.emit(
      {repeated}, {source},
      [](uint32_t shift, uint32_t a) { return (a >> shift & 0xffff) * 0x10001; },
      repeats_high ? 16 : 0);
  return Source{repeated};
}

uint32_t take_small_format(Decoder& d) { return d.take("BF16_V2") ? kIsBrainFloat : 0; }

/// `function` gets the three operands' elements in one position.
template <class Function>
uint32_t each_half(uint32_t mode, uint32_t a, uint32_t b, uint32_t c, Function function) {
  const ptx::Type type = small_type(mode);
  uint32_t packed = 0;
  for (const int at : {0, 16}) {
    packed |= uint32_t{function(ptx::widen(a >> at, type), ptx::widen(b >> at, type),
                                ptx::widen(c >> at, type))}
              << at;
  }
  return packed;
}

/// HADD2, HMUL2 and HFMA2.
void small_arithmetic(Decoder& d) {
  const uint32_t mode = take_small_format(d);
  d.ignore({"MMA"});
  const bool is_clamped = d.take_one_of({"FTZ", "FMZ", "SAT", "RELU"}) >= 0;
  d.ignore({"FTZ", "FMZ", "SAT", "RELU"});
  const RowId result = d.result();
  const Source one = d.immediate(mode == kIsBrainFloat ? 0x3f803f80 : 0x3c003c00);
  const auto a = packed_operand(d, mode);
  const auto b = d.opcode() == "HADD2" ? one : packed_operand(d, mode);
  const auto c = d.opcode() == "HMUL2" ? Source{.flip = 0x80008000} : packed_operand(d, mode);
  const bool gives_single = d.take("F32");
  if (!a || !b || !c || is_clamped) return d.unknown(std::array{result});
  if (gives_single) {
    d.emit(
        {result}, {*a, *b, *c},
        [](uint32_t m, uint32_t x, uint32_t y, uint32_t z) {
          const auto element = [&](uint32_t bits) { return ptx::widen(bits, small_type(m)); };
          return bits_of(0, static_cast<float>(std::fma(element(x), element(y), element(z))));
        },
        mode);
  } else if (a->row == kZeroRow && b->row == kZeroRow && a->flip != b->flip &&
             c->row >= kFirstConstant) {
    // -0 * 0 + c is how compilers load an integer.
    return d.move(result, *c);
  } else {
    d.emit(
        {result}, {*a, *b, *c},
        [](uint32_t m, uint32_t x, uint32_t y, uint32_t z) {
          return each_half(m, x, y, z, [&](double p, double q, double r) {
            return ptx::narrow(std::fma(p, q, r), small_type(m));
          });
        },
        mode);
  }
  mark_as_floats(d);
}

/// The first result is that of the low elements, and the second that of the high ones.
void small_set_predicates(Decoder& d) {
  const uint32_t mode = take_small_format(d) | take_float_comparison(d);
  const std::array results = {d.predicate_result(), d.predicate_result()};
  const auto a = packed_operand(d, mode);
  const auto b = packed_operand(d, mode);
  const Source other = d.predicate();
  const int way = d.take_one_of({"AND", "OR", "XOR"});
  Decoder::require(way >= 0);
  const bool flushes = d.take("FTZ");
  if (d.take("H_AND") || flushes || !a || !b) return d.unknown(results);
  d.emit(
      {results[0], results[1]}, {*a, *b, other},
      [](uint32_t m, uint32_t x, uint32_t y, uint32_t p) {
        const auto element = [&](int at) {
          const uint32_t holds = compare_floats(m, ptx::widen(x >> at, small_type(m)),
                                                ptx::widen(y >> at, small_type(m)));
          return m >> 8 == 0 ? holds & p : m >> 8 == 1 ? holds | p : holds ^ p;
        };
        return std::array{element(0), element(16)};
      },
      mode | way << 8);
}

void small_not_computed(Decoder& d) {
  d.take_all_modifiers();
  d.unknown(d.results(1));
  Decoder::require(!d.next_is_predicate());
  d.skip_operands();
}

constexpr auto kSmallFloatOpcodes = std::to_array<Opcode>({
    {"HADD2", small_arithmetic},
    {"HFMA2", small_arithmetic},
    {"HMNMX2", small_not_computed},
    {"HMUL2", small_arithmetic},
    {"HSET2", small_not_computed},
    {"HSETP2", of_floats<small_set_predicates>},
});

}  // namespace

std::span<const Opcode> small_float_opcodes() { return kSmallFloatOpcodes; }

}  // namespace cudaguard::replay::machine
