// Moves, logic, shifts, and the special registers.
#include <algorithm>

#include "tools/report/replay/machine/decoder.hpp"

namespace cudaguard::replay::machine {
namespace {

void move(Decoder& d) {
  d.ignore({"SPILL", "32", "CLEAR"});
  if (d.take("64")) {
    const Pair<RowId> result = d.wide_result();
    const Pair<Source> source = d.wide();
    d.move(result.low, source.low);
    return d.move(result.high, source.high);
  }
  const RowId result = d.result();
  d.move(result, d.word());
}

void select(Decoder& d) {
  if (d.take("64")) {
    const Pair<RowId> result = d.wide_result();
    const Pair<Source> a = d.wide();
    const Pair<Source> b = d.wide();
    const Source predicate = d.predicate();
    d.select(result.low, a.low, b.low, predicate);
    return d.select(result.high, a.high, b.high, predicate);
  }
  const RowId result = d.result();
  const Source a = d.word();
  const Source b = d.word();
  d.select(result, a, b, d.predicate());
}

/// An operand that the table ignores must not make the result unknown.
void emit_table(Decoder& d, RowId result, uint32_t table, std::array<Source, 3> sources) {
  constexpr std::array<uint32_t, 3> kZeroes = {0x0f, 0x33, 0x55};
  for (size_t i = 0; i < sources.size(); ++i) {
    if (((table ^ table >> (4 >> i)) & kZeroes[i]) == 0) sources[i] = {};
  }
  d.logic(result, table, sources[0], sources[1], sources[2]);
}

void logic(Decoder& d) {
  Decoder::require(d.take("LUT"));
  const RowId is_not_zero = d.optional_predicate_result();
  RowId result = d.result();
  if (result == kDiscarded) result = d.scratch();
  const std::array sources = {d.word(), d.word(), d.word()};
  emit_table(d, result, d.number(), sources);
  const Source other = d.predicate();
  const uint32_t way = d.take("PAND") ? 0xf0 & 0xcc : 0xf0 | 0xcc;
  if (is_not_zero == kDiscarded) return;
  const RowId tested = d.scratch_predicate();
  d.emit({tested}, {Source{result}}, [](uint32_t, uint32_t a) { return truth(a != 0); });
  d.logic(is_not_zero, way, {tested}, other);
}

Source predicate_or_sign(Decoder& d) {
  if (!d.take_suffix("SIGN")) return d.predicate();
  const RowId sign = d.scratch();
  d.emit({sign}, {d.word()}, [](uint32_t, uint32_t a) { return truth(a >> 31 != 0); });
  return {sign};
}

void predicate_logic(Decoder& d) {
  Decoder::require(d.take("LUT"));
  const RowId first = d.predicate_result();
  const RowId second = d.predicate_result();
  const std::array sources = {predicate_or_sign(d), predicate_or_sign(d), predicate_or_sign(d)};
  const RowId held = second == kDiscarded ? first : d.scratch_predicate();
  emit_table(d, held, d.number(), sources);
  emit_table(d, second, d.number(), sources);
  if (held != first) d.move(first, {held});
}

/// The row of the first predicate in PR or UPR.
RowId predicate_file(Decoder& d) {
  const std::string_view name = d.next().text;
  Decoder::require(name == "PR" || name == "UPR");
  return name == "PR" ? kFirstPredicate : kFirstUniformPredicate;
}

void pack_predicates(Decoder& d) {
  const int shift = 8 * std::max(d.take_one_of({"B0", "B1", "B2", "B3"}), 0);
  const RowId result = d.result();
  const RowId first = predicate_file(d);
  d.move(result, d.word());
  const int64_t mask = d.number();
  Decoder::require(mask >> 7 == 0);
  for_each_lane(result == kDiscarded ? 0 : mask, [&](int bit) {
    d.emit(
        {result}, {Source{result}, Source{first + bit}},
        [](uint32_t place, uint32_t word, uint32_t p) { return (word & ~place) | (p & place); },
        1U << (shift + bit));
  });
}

void unpack_predicates(Decoder& d) {
  const RowId first = predicate_file(d);
  const int shift = d.take_suffix("B1")   ? 8
                    : d.take_suffix("B2") ? 16
                    : d.take_suffix("B3") ? 24
                                          : 0;
  const Source word = d.word();
  const int64_t mask = d.operands_left() > 0 ? d.number() : 0xff;
  for_each_lane(mask & 0x7f, [&](int bit) {
    d.emit(
        {first + bit}, {word}, [](uint32_t place, uint32_t a) { return truth((a & place) != 0); },
        1U << (shift + bit));
  });
}

/// Shifts the pair that its first and third operands make, and keeps one half.
void funnel_shift(Decoder& d) {
  enum : uint32_t { kLeft = 1, kWraps = 2, kHigh = 4, kSigned = 8, kWide = 16 };
  const int direction = d.take_one_of({"L", "R"});
  const int type = d.take_one_of({"U32", "S32", "U64", "S64"});
  Decoder::require(direction >= 0 && type >= 0);
  const uint32_t mode = (direction == 0 ? kLeft : 0U) | (d.take("W") ? kWraps : 0U) |
                        (d.take("HI") ? kHigh : 0U) | (type % 2 == 1 ? kSigned : 0U) |
                        (type >= 2 ? kWide : 0U);
  const RowId result = d.result();
  const int64_t fixed = d.peek(1).kind == Operand::kNumber ? d.peek(1).value.value_or(0) : 0;
  if (fixed > 0 && fixed < 32) {
    // This is the usual case, and vectors can shift all their lanes by one count.
    const Source low = d.word();
    d.number();
    const Source high = d.word();
    const bool is_left = direction == 0;
    const bool keeps_high = (mode & kHigh) != 0;
    const bool fills_with_sign = !is_left && keeps_high && (mode & kSigned) != 0;
    const Pair<Source> pair = is_left == keeps_high ? Pair<Source>{low, high}
                              : is_left             ? Pair<Source>{{}, low}
                                        : Pair<Source>{high, fills_with_sign ? high : Source()};
    d.emit(
        {result}, {pair.low, pair.high},
        [](uint32_t m, uint32_t bottom, uint32_t top) {
          const uint32_t sign = static_cast<int32_t>(top) >> 31;
          return bottom >> (m & 31) | (top ^ ((top ^ sign) & truth(m >= 32))) << (32 - (m & 31));
        },
        (is_left ? 32 - fixed : fixed) | (fills_with_sign ? 32 : 0));
    return;
  }
  d.emit(
      {result}, {d.word(), d.word(), d.word()},
      [](uint32_t m, uint32_t low, uint32_t count, uint32_t high) {
        const uint32_t limit = (m & kWide) != 0 ? 64 : 32;
        const uint32_t by = (m & kWraps) != 0 ? count & (limit - 1) : std::min(count, limit);
        const uint64_t fill = (m & (kSigned | kLeft)) == kSigned ? 0 - uint64_t{high >> 31} : 0;
        const uint64_t bits = joined(low, high) ^ fill;
        const uint64_t shifted = by == 64 ? 0 : (m & kLeft) != 0 ? bits << by : bits >> by;
        return static_cast<uint32_t>((shifted ^ fill) >> ((m & kHigh) != 0 ? 32 : 0));
      },
      mode);
}

/// Each of four digits picks a byte of the pair, or with its top bit that byte's sign.
void permute(Decoder& d) {
  const RowId result = d.result();
  // Half a register often holds leftovers, which must not make the result unknown.
  const uint32_t digits =
      d.peek(1).kind == Operand::kNumber ? d.peek(1).value.value_or(0x40) : 0x40;
  const Source a = d.word();
  const Source selector = d.word();
  const Source b = d.word();
  d.emit({result},
         {(~digits & 0x4444) != 0 ? a : Source(), selector, (digits & 0x4444) != 0 ? b : Source()},
         [](uint32_t, uint32_t low, uint32_t picks, uint32_t high) {
           uint32_t word = 0;
           for (int i = 0; i < 4; ++i, picks >>= 4) {
             const uint32_t byte = joined(low, high) >> 8 * (picks & 7) & 0xff;
             word |= ((picks & 8) != 0 ? (byte >> 7) * 0xff : byte) << 8 * i;
           }
           return word;
         })
      .drops_tags = true;
}

constexpr uint32_t low_bits(uint32_t count) { return count >= 32 ? ~0U : (1U << count) - 1; }

void bit_mask(Decoder& d) {
  const uint32_t wrap = d.take("W") ? 31 : ~0U;
  const RowId result = d.result();
  d.emit(
      {result}, {d.word(), d.word()},
      [](uint32_t keep, uint32_t start, uint32_t width) {
        return (start & keep) >= 32 ? 0 : low_bits(width & keep) << (start & keep);
      },
      wrap);
}

void extend(Decoder& d) {
  const uint32_t mode = (d.take("W") ? 1 : 0) | (d.take("U32") ? 0 : 2);
  const RowId result = d.result();
  d.emit(
      {result}, {d.word(), d.word()},
      [](uint32_t m, uint32_t a, uint32_t width) {
        const uint32_t kept = low_bits((m & 1) != 0 ? width & 31 : width);
        const bool is_negative = (m & 2) != 0 && (a & (kept ^ kept >> 1)) != 0;
        return is_negative ? a | ~kept : a & kept;
      },
      mode);
}

void find_leading_one(Decoder& d) {
  const uint32_t mode = (d.take("SH") ? 1 : 0) | (d.take("U32") ? 0 : 2);
  const RowId result = d.result();
  d.emit(
      {result}, {d.word()},
      [](uint32_t m, uint32_t a) -> uint32_t {
        if ((m & 2) != 0 && a >> 31 != 0) a = ~a;
        return a == 0 ? ~0U : (m & 1) != 0 ? std::countl_zero(a) : 31 - std::countl_zero(a);
      },
      mode);
}

void count_ones(Decoder& d) {
  const RowId result = d.result();
  d.emit({result}, {d.word()}, [](uint32_t, uint32_t a) -> uint32_t { return std::popcount(a); });
}

void reverse(Decoder& d) {
  const RowId result = d.result();
  d.emit({result}, {d.word()}, [](uint32_t, uint32_t a) {
    uint32_t reversed = 0;
    for (int bit = 0; bit < 32; ++bit) reversed |= (a >> bit & 1) << (31 - bit);
    return reversed;
  });
}

void read_special(Decoder& d) {
  constexpr std::array<std::string_view, 8> kInRows = {"SR_TID.X",   "SR_TID.Y",   "SR_TID.Z",
                                                       "SR_CTAID.X", "SR_CTAID.Y", "SR_CTAID.Z",
                                                       "SR_LANEID",  "SR_CgaCtaId"};
  // Bit 0 of an index stands for the lanes below, bit 1 for the own lane, and bit 2 for those
  // above.
  constexpr std::array<std::string_view, 7> kMasks = {
      "", "SR_LTMASK", "SR_EQMASK", "SR_LEMASK", "SR_GTMASK", "", "SR_GEMASK"};
  const bool is_wide = d.opcode().starts_with('C') && !d.take("32");
  const std::vector<RowId> results = d.results(is_wide ? 2 : 1);
  const std::string_view name = d.next().text;
  Decoder::require(name.starts_with("SR"));
  const size_t row = std::ranges::find(kInRows, name) - kInRows.begin();
  const size_t mask = std::ranges::find(kMasks, name) - kMasks.begin();
  // Code that was built with -G compares its stack pointer with the second.
  if (name == "SRZ" || name == "SR_LMEMHIOFF") {
    for (const RowId result : results) d.move(result, {});
  } else if (!is_wide && row < kInRows.size()) {
    d.move(results[0], {static_cast<RowId>(kThreadX + row)});
  } else if (!is_wide && mask < kMasks.size()) {
    d.emit(
        {results[0]}, {Source{kLane}},
        [](uint32_t m, uint32_t lane) {
          return ((m & 1) != 0 ? low_bits(lane) : 0) | (m >> 1 & 1) << (lane & 31) |
                 ((m & 4) != 0 ? ~low_bits(lane + 1) : 0);
        },
        mask);
  } else if (!is_wide && (name == "SR_SWINHI" || name == "SR_LWINHI")) {
    d.move(results[0], d.immediate(name == "SR_SWINHI" ? kSharedWindow : kLocalWindow));
  } else {
    d.unknown(results);
  }
}

constexpr auto kBitOpcodes = std::to_array<Opcode>({
    {"BMOV", move},
    {"BMSK", bit_mask, true},
    {"BREV", reverse, true},
    {"CS2R", read_special},
    {"CS2UR", read_special},
    {"FLO", find_leading_one, true},
    {"LOP3", logic, true},
    {"MOV", move, true},
    {"P2R", pack_predicates},
    {"PLOP3", predicate_logic, true},
    {"POPC", count_ones, true},
    {"PRMT", permute, true},
    {"R2P", unpack_predicates},
    {"S2R", read_special},
    {"S2UR", read_special},
    {"SEL", select, true},
    {"SGXT", extend, true},
    {"SHF", funnel_shift, true},
    {"UP2UR", pack_predicates},
    {"UR2UP", unpack_predicates},
});

}  // namespace

std::span<const Opcode> bit_opcodes() { return kBitOpcodes; }

}  // namespace cudaguard::replay::machine
