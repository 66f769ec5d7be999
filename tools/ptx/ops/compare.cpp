// Comparisons and selections.
#include "tools/ptx/ops/floats.hpp"

namespace cudaguard::ptx {
namespace {

// The mode holds the relations that make the comparison true, and above them how the result is
// combined with a third, predicate operand.
enum Relation : uint32_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };
enum Combination : uint32_t { kAnd, kOr, kXor };
constexpr int kCombinationShift = 4;

/// For elements 0 and 1 of packed operands.
using Results = std::array<Mask, 2>;

template <class Read>
Mask compare_lanes(const Warp& warp, const Instruction& in, Read read) {
  const Row& left = warp.read(in.source(0));
  const Row& right = warp.read(in.source(1));
  Mask less = 0;
  Mask equal = 0;
  Mask greater = 0;
  for (int lane = kWarpSize - 1; lane >= 0; --lane) {
    const auto a = read(left[lane]);
    const auto b = read(right[lane]);
    less = 2 * less + Mask{a < b};
    equal = 2 * equal + Mask{a == b};
    greater = std::is_integral_v<decltype(a)> ? 0 : 2 * greater + Mask{a > b};
  }
  if (std::is_integral_v<decltype(read(0))>) greater = ~(less | equal);
  const auto if_wanted = [&](Relation relation, Mask lanes) {
    return (in.mode & relation) != 0 ? lanes : 0;
  };
  return if_wanted(kLess, less) | if_wanted(kEqual, equal) | if_wanted(kGreater, greater) |
         if_wanted(kUnordered, ~(less | equal | greater));
}

Mask combined(const Warp& warp, const Instruction& in, Mask result) {
  const Mask other = warp.predicate(in.source(2));
  switch (in.mode >> kCombinationShift) {
    case kAnd: return result & other;
    case kOr: return result | other;
    default: return result ^ other;
  }
}

struct AnyFloat {};

/// Unless the operands are packed, the second result is the first one's opposite.
template <class T>
Results compare(const Warp& warp, const Instruction& in) {
  Results results{};
  if constexpr (std::is_same_v<T, AnyFloat>) {
    for (int i = 0; i < in.source_type.packed; ++i) {
      results[i] = compare_lanes(
          warp, in, [&](uint64_t raw) { return read_float(in, in.source_type, raw, i); });
    }
  } else {
    results[0] = compare_lanes(warp, in, [](uint64_t raw) { return from_register<T>(raw); });
  }
  if (in.source_type.packed == 1) results[1] = ~results[0];
  return {combined(warp, in, results[0]), combined(warp, in, results[1])};
}

template <class T>
void run_comparison(Warp& warp, const Instruction& in, Mask lanes) {
  const Results results = compare<T>(warp, in);
  if (in.type == kPred) {
    for (int i = 0; i < in.destination_count; ++i)
      warp.set_predicate(in.operands[i], lanes, results[i]);
    return;
  }
  // `offset` is what true looks like in one element.
  const auto truth = static_cast<uint64_t>(in.offset);
  assign(warp.write(in.operands[0]), lanes, [&](int lane) {
    const uint64_t second = in.source_type.packed == 2 ? (results[1] >> lane & 1) * truth << 16 : 0;
    return (results[0] >> lane & 1) * truth | second;
  });
}

uint32_t take_relations(Decoder& d) {
  constexpr std::array<uint32_t, 6> kOrdered = {kEqual,   kLess | kGreater, kLess, kLess | kEqual,
                                                kGreater, kGreater | kEqual};
  if (const auto i = d.take_one_of({"eq", "ne", "lt", "le", "gt", "ge"})) return kOrdered[*i];
  if (const auto i = d.take_one_of({"lo", "ls", "hi", "hs"})) return kOrdered[2 + *i];
  if (const auto i = d.take_one_of({"equ", "neu", "ltu", "leu", "gtu", "geu"})) {
    return kOrdered[*i] | kUnordered;
  }
  return d.require_one_of({"num", "nan"}) == 0 ? kLess | kEqual | kGreater : kUnordered;
}

uint64_t truth_of(Type result, Type source) {
  if (result.is_small_float()) return narrow(1, result);
  if (result == kF32) return to_register(1.0F);
  return low_bits(source.packed == 2 ? 16 : result.bits);
}

/// setp and set.
void comparison(Decoder& d) {
  Instruction& in = d.out;
  const std::optional<uint32_t> combination = d.take_one_of({"and", "or", "xor"});
  in.mode = take_relations(d) | combination.value_or(kOr) << kCombinationShift;
  in.flushes = d.take("ftz");
  in.type = d.name() == "setp" ? kPred : d.take_type();
  const Type type = in.source_type = d.take_type();
  in.offset = static_cast<int64_t>(truth_of(in.type, type));
  if (d.destinations() > 2) d.unsupported();
  d.add_source(d.next(), type);
  d.add_source(d.next(), type);
  if (combination) {
    d.add_source(d.next(), kPred);
  } else {
    d.add_source(d.builder.linker().constant(0));
  }
  if (type == kF32 && !in.flushes) {
    in.run = run_comparison<float>;
  } else if (type.is_float()) {
    in.run = run_comparison<AnyFloat>;
  } else {
    in.run = for_integer(type, []<class T>(T) -> Handler { return run_comparison<T>; });
  }
}

void select_by_predicate(Decoder& d) {
  const Type type = d.take_type();
  d.operands({type, type, kPred});
  d.out.run = [](Warp& warp, const Instruction& in, Mask lanes) {
    const Row& yes = warp.read(in.source(0));
    const Row& no = warp.read(in.source(1));
    const Mask choice = warp.predicate(in.source(2));
    assign(warp.write(in.operands[0]), lanes, [&](int lane) {
      const uint64_t take_yes = -uint64_t{choice >> lane & 1};
      return (yes[lane] & take_yes) | (no[lane] & ~take_yes);
    });
  };
}

void select_by_sign(Decoder& d) {
  using U = uint64_t;
  d.out.flushes = d.take("ftz");
  const Type type = d.take_type();
  d.out.source_type = d.take_type();
  d.operands({type, type, d.out.source_type});
  d.out.run = lanewise<U, U, U>([](const Instruction& in, U yes, U no, U sign) {
    const bool holds =
        in.source_type == kF32 ? read_float(in, kF32, sign) >= 0 : static_cast<int32_t>(sign) >= 0;
    return holds ? yes : no;
  });
}

constexpr auto kOpcodes = std::to_array<Opcode>({
    {"setp", Role::kCompute, comparison},
    {"set", Role::kCompute, comparison},
    {"selp", Role::kSelect, select_by_predicate},
    {"slct", Role::kCompute, select_by_sign},
});

}  // namespace

std::span<const Opcode> compare_opcodes() { return kOpcodes; }

}  // namespace cudaguard::ptx
