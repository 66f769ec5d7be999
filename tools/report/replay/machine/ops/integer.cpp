// Integer arithmetic and comparisons.
#include "tools/report/replay/machine/decoder.hpp"

namespace cudaguard::replay::machine {
namespace {

constexpr uint32_t kTopBit = 1U << 31;

constexpr uint32_t sign_of(uint32_t a) { return static_cast<int32_t>(a) >> 31; }

/// The bits of a comparison's mode say for which outcomes it is true.
constexpr uint32_t kLess = 1;
constexpr uint32_t kEqual = 2;
constexpr uint32_t kGreater = 4;

template <class T>
constexpr uint32_t compare(uint32_t mode, T a, T b) {
  return (truth(a < b) & truth((mode & kLess) != 0)) |
         (truth(a == b) & truth((mode & kEqual) != 0)) |
         (truth(a > b) & truth((mode & kGreater) != 0));
}

/// Flipping the top bits makes an unsigned comparison a signed one.
void emit_comparison(Decoder& d, RowId result, uint32_t mode, bool is_signed, Source a, Source b) {
  const uint32_t bias = is_signed ? kTopBit : 0;
  d.emit(
      {result}, {a.flipped(bias), b.flipped(bias)},
      [](uint32_t m, uint32_t x, uint32_t y) { return compare(m, x, y); }, mode);
}

void emit_comparison(Decoder& d, RowId result, uint32_t mode, bool is_signed, Pair<Source> a,
                     Pair<Source> b) {
  const uint32_t bias = is_signed ? kTopBit : 0;
  d.emit(
      {result}, {a.low, a.high.flipped(bias), b.low, b.high.flipped(bias)},
      [](uint32_t m, uint32_t x0, uint32_t x1, uint32_t y0, uint32_t y1) {
        return compare(m, joined(x0, x1), joined(y0, y1));
      },
      mode);
}

struct IntegerType {
  bool is_signed;
  bool is_wide;
};

IntegerType take_integer_type(Decoder& d) {
  const int type = d.take_one_of({"S32", "U32", "S64", "U64"});
  return {type < 0 || type % 2 == 0, type >= 2};
}

void set_predicate(Decoder& d) {
  const int mode = d.take_one_of({"F", "LT", "EQ", "LE", "GT", "NE", "GE", "T"});
  Decoder::require(mode >= 0);
  const IntegerType type = take_integer_type(d);
  const Pair<RowId> results{d.predicate_result(), d.predicate_result()};
  const RowId compared = d.scratch_predicate();
  if (type.is_wide) {
    const Pair<Source> a = d.wide();
    emit_comparison(d, compared, mode, type.is_signed, a, d.wide());
    return d.combine(results, compared);
  }
  const Source a = d.word();
  const Source b = d.word();
  if (!d.take("EX")) {
    emit_comparison(d, compared, mode, type.is_signed, a, b);
    return d.combine(results, compared);
  }
  // These are the high halves. If they are equal, the result for the low halves decides.
  const uint32_t bias = type.is_signed ? kTopBit : 0;
  const size_t position = d.instruction.operations.size();
  d.emit(
      {compared}, {a.flipped(bias), b.flipped(bias), Source()},
      [](uint32_t m, uint32_t x, uint32_t y, uint32_t low) {
        return x == y ? low : compare(m, x, y);
      },
      mode);
  d.combine(results, compared);
  d.instruction.operations[position].sources[2] = d.predicate();
}

/// The minimum where `takes_minimum` holds, and else the maximum.
void emit_extreme(Decoder& d, RowId result, RowId flag, bool is_signed, Source a, Source b,
                  Source takes_minimum) {
  emit_comparison(d, flag, kGreater, is_signed, a, b);
  d.logic(flag, 0xf0 ^ 0xcc, {flag}, takes_minimum);
  d.select(result, a, b, {flag});
}

/// Two 16-bit numbers in a register hardly ever make an address.
bool skip_if_packed(Decoder& d) {
  if (d.take_one_of({"S16x2", "U16x2", "16x2"}) < 0) return false;
  d.ignore({"RELU"});
  d.unknown(d.results(1));
  while (d.next_is_predicate()) d.unknown(std::array{d.predicate_result()});
  d.skip_operands();
  return true;
}

/// Newer architectures can also say which operand won. No compiler was seen to ask for that.
void skip_unused_predicates(Decoder& d) {
  while (d.next_is_predicate()) Decoder::require(d.predicate_result() == kDiscarded);
}

/// IMNMX, VIMNMX, VIMNMX3 and VIADDMNMX.
void extreme(Decoder& d) {
  if (skip_if_packed(d)) return;
  const IntegerType type = take_integer_type(d);
  const RowId flag = d.scratch_predicate();
  skip_unused_predicates(d);
  if (type.is_wide) {
    const Pair<RowId> result = d.wide_result();
    const Pair<Source> a = d.wide();
    const Pair<Source> b = d.wide();
    emit_comparison(d, flag, kGreater, type.is_signed, a, b);
    d.logic(flag, 0xf0 ^ 0xcc, {flag}, d.predicate());
    d.select(result.low, a.low, b.low, {flag});
    d.select(result.high, a.high, b.high, {flag});
  } else {
    const RowId result = d.result();
    skip_unused_predicates(d);
    const bool has_three = d.opcode() == "VIMNMX3" || d.opcode() == "VIADDMNMX";
    const Source first = has_three ? d.word() : Source();
    Source a = d.word();
    const Source b = d.word();
    const Source takes_minimum = d.predicate();
    const RowId inner = d.scratch();
    if (d.opcode() == "VIMNMX3")
      emit_extreme(d, inner, flag, type.is_signed, first, a, takes_minimum);
    if (d.opcode() == "VIADDMNMX")
      d.emit({inner}, {first, a}, [](uint32_t, uint32_t x, uint32_t y) { return x + y; });
    if (has_three) a = {inner};
    emit_extreme(d, result, flag, type.is_signed, a, b, takes_minimum);
    if (d.take("RELU")) emit_extreme(d, result, flag, true, {result}, {}, {});
  }
  if (d.operands_left() == 0) return;
  const Source extra = d.predicate();
  Decoder::require(extra.row == kZeroRow && extra.flip == kFalse);
}

void add_wide(Decoder& d, bool has_three) {
  uint32_t ones = 0;
  const Pair<RowId> result = d.wide_result();
  if (has_three) skip_unused_predicates(d);
  const RowId carry = d.optional_predicate_result();
  Pair<Source> a = d.wide_addend(ones);
  Pair<Source> b = d.wide_addend(ones);
  if (has_three) {
    const Pair<RowId> inner{d.scratch(), d.scratch()};
    d.wide_sum(inner, a, b);
    a = {{inner.low}, {.row = inner.high, .part = Source::kAdded}};
    b = d.wide_addend(ones);
  }
  const bool takes_carry = !has_three && d.take("X");
  if (carry == kDiscarded && !takes_carry) return d.wide_sum(result, a, b, ones);
  Operation& sum = d.emit(
      {result.low, result.high, carry},
      {a.low, a.high, b.low, b.high, takes_carry ? d.predicate() : Source()},
      [](uint32_t one, uint32_t x0, uint32_t x1, uint32_t y0, uint32_t y1, uint32_t p) {
        const auto [sum0, carry0] = halves(uint64_t{x0} + y0 + (one + (p & 1)));
        const auto [sum1, carry1] = halves(uint64_t{x1} + y1 + carry0);
        return std::array{sum0, sum1, truth(carry1 != 0)};
      },
      ones);
  sum.rule = Operation::kSum;
  sum.carrier = 1;
}

/// IADD3, and IADD and VIADD, which have two addends.
void add(Decoder& d) {
  if (skip_if_packed(d)) return;
  const bool has_three = d.opcode().ends_with('3');
  if (d.take("64")) return add_wide(d, has_three);
  uint32_t ones = 0;
  d.ignore({"32"});
  const RowId result = d.result();
  const RowId first_carry = d.optional_predicate_result();
  const RowId second_carry = d.optional_predicate_result();
  Decoder::require(first_carry != kDiscarded || second_carry == kDiscarded);
  const Source a = d.addend(ones);
  const Source b = d.addend(ones);
  const Source c = has_three ? d.addend(ones) : Source();
  const bool takes_carries = d.take("X");
  if (!takes_carries && first_carry == kDiscarded) {
    d.emit(
         {result}, {a, b, c},
         [](uint32_t one, uint32_t x, uint32_t y, uint32_t z) { return x + y + z + one; }, ones)
        .rule = Operation::kSum;
    return;
  }
  const Source p = takes_carries ? d.predicate() : Source();
  const Source q = takes_carries && has_three ? d.predicate() : Source();
  // Code only ever adds the two carries up again, so it does not matter which one is set first.
  d.emit(
       {result, first_carry, second_carry}, {a, b, c, p, q},
       [](uint32_t one, uint32_t x, uint32_t y, uint32_t z, uint32_t s, uint32_t t) {
         uint32_t carries = 0;
         add_to(x, y, carries);
         add_to(x, z, carries);
         add_to(x, one - s - t, carries);  // A true predicate is -1.
         return std::array{x, truth(carries != 0), truth(carries >> 1 != 0)};
       },
       ones)
      .rule = Operation::kSum;
}

/// IMAD.WIDE and IMAD.HI, whose addend is a register pair.
void multiply_add_wide(Decoder& d, bool keeps_both, bool is_signed) {
  constexpr uint32_t kSigned = 2;
  const Pair<RowId> result = keeps_both ? d.wide_result() : Pair<RowId>{kDiscarded, d.result()};
  const RowId carry = d.optional_predicate_result();
  Decoder::require(!d.peek().is_negated &&
                   (!d.peek(1).is_negated || d.peek(1).kind == Operand::kNumber) &&
                   d.peek(2).kind != Operand::kNumber);
  const Source a = d.word();
  const Source b = d.word();
  uint32_t one = 0;
  const Pair<Source> c = d.wide_addend(one);
  const Source carry_in = d.take("X") ? d.predicate() : Source();
  Operation& sum = d.emit(
      {result.low, result.high, carry}, {a, b, c.low, c.high, carry_in},
      [](uint32_t mode, uint32_t x, uint32_t y, uint32_t z0, uint32_t z1, uint32_t p) {
        auto [low, high] = halves(uint64_t{x} * y);
        high -= ((sign_of(x) & y) + (sign_of(y) & x)) & truth((mode & kSigned) != 0);
        uint32_t carry0 = 0;
        uint32_t carry1 = 0;
        add_to(low, z0, carry0);
        add_to(low, (mode & 1) - p, carry0);
        add_to(high, z1, carry1);
        add_to(high, carry0, carry1);
        return std::array{low, high, truth(carry1 != 0)};
      },
      one | (is_signed ? kSigned : 0));
  sum.rule = Operation::kSum;
  sum.carrier = 1;
}

/// Compilers also use it to move, add and shift, and nvdisasm says so with a modifier.
void multiply_add(Decoder& d) {
  const bool is_signed = !d.take("U32");
  const int width = d.take_one_of({"WIDE", "HI"});
  if (width >= 0) return multiply_add_wide(d, width == 0, is_signed);
  d.ignore({"MOV", "IADD", "SHL"});
  const RowId result = d.result();
  const Source a = d.word();
  const Source b = d.word();
  uint32_t one = 0;
  const Source c = d.addend(one);
  const Source carry_in = d.take("X") ? d.predicate() : Source();
  if (a.row == kZeroRow && a.flip == 0 && one == 0 && carry_in.row == kZeroRow &&
      carry_in.flip == 0)
    return d.move(result, c);
  d.emit(
       {result}, {a, b, c, carry_in},
       [](uint32_t mode, uint32_t x, uint32_t y, uint32_t z, uint32_t p) {
         return x * y + z + mode + (p & 1);
       },
       one)
      .rule = Operation::kProductSum;
}

/// A half of a shifted 64-bit number, plus an addend.
void shift_add(Decoder& d) {
  constexpr uint32_t kInverts = 1U << 8;
  constexpr uint32_t kExtendsSign = 1U << 9;
  constexpr uint32_t kHigh = 1U << 10;
  constexpr int kOnesAt = 16;
  const uint32_t form = (d.take("HI") ? kHigh : 0) | (d.take("SX32") ? kExtendsSign : 0);
  const RowId result = d.result();
  const RowId carry = d.optional_predicate_result();
  uint32_t ones = 0;
  // Its sign applies to the shifted number.
  const Source a = d.addend(ones);
  const Source b = d.addend(ones);
  const Source high = form == kHigh ? d.word() : Source();
  const int64_t shift = d.number();
  Decoder::require(shift >= 0 && shift < 32 && form != kExtendsSign);
  const Source carry_in = d.take("X") ? d.predicate() : Source();
  d.emit(
       {result, carry}, {Source{a.row}, b, high, carry_in},
       [](uint32_t mode, uint32_t x, uint32_t y, uint32_t x1, uint32_t p) {
         const uint32_t top = x1 | (sign_of(x) & truth((mode & kExtendsSign) != 0));
         const uint32_t by = mode & 31;
         const uint32_t is_high = truth((mode & kHigh) != 0);
         const uint32_t shifted =
             ((top << by | x >> 1 >> (31 - by)) & is_high) | (x << by & ~is_high);
         uint32_t sum = shifted ^ truth((mode & kInverts) != 0);
         uint32_t over = 0;
         add_to(sum, y, over);
         add_to(sum, (mode >> kOnesAt) - p, over);
         return std::array{sum, truth(over != 0)};
       },
       shift | form | (a.flip != 0 ? kInverts : 0) | ones << kOnesAt)
      .rule = Operation::kSum;
}

void absolute(Decoder& d) {
  const RowId result = d.result();
  d.emit({result}, {d.word()}, [](uint32_t, uint32_t a) { return a >= kTopBit ? 0 - a : a; });
}

void absolute_difference(Decoder& d) {
  const uint32_t bias = d.take("U32") ? 0 : kTopBit;
  const RowId result = d.result();
  d.emit({result}, {d.word().flipped(bias), d.word().flipped(bias), d.word()},
         [](uint32_t, uint32_t a, uint32_t b, uint32_t c) { return (a > b ? a - b : b - a) + c; });
}

void dot_product(Decoder& d) {
  const RowId result = d.result();
  if (!d.take("4A")) {
    d.ignore({"2A", "LO", "HI", "S16", "U16", "S8", "U8"});
    d.skip_operands();
    return d.unknown(std::array{result});
  }
  const int first = d.take_one_of({"U8", "S8"});
  const int second = d.take_one_of({"U8", "S8"});
  Decoder::require(first >= 0 && second >= 0);
  d.emit(
      {result}, {d.word(), d.word(), d.word()},
      [](uint32_t signs, uint32_t a, uint32_t b, uint32_t sum) {
        const auto byte = [](uint32_t word, uint32_t is_signed) {
          return (word & 0xff) - (word & is_signed << 7) * 2;
        };
        for (int at = 0; at < 32; at += 8)
          sum += byte(a >> at, signs & 1) * byte(b >> at, signs >> 1);
        return sum;
      },
      first | second << 1);
}

constexpr auto kIntegerOpcodes = std::to_array<Opcode>({
    {"IABS", absolute, true},
    {"IADD", add},
    {"IADD3", add, true},
    {"IDP", dot_product},
    {"IMAD", multiply_add, true},
    {"IMNMX", extreme, true},
    {"ISETP", set_predicate, true},
    {"LEA", shift_add, true},
    {"VABSDIFF", absolute_difference},
    {"VIADD", add, true},
    {"VIADDMNMX", extreme},
    {"VIMNMX", extreme, true},
    {"VIMNMX3", extreme},
});

}  // namespace

std::span<const Opcode> integer_opcodes() { return kIntegerOpcodes; }

}  // namespace cudaguard::replay::machine
