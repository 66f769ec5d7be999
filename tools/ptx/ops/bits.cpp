// Logic, shifts and bit fields.
#include <algorithm>
#include <functional>

#include "tools/ptx/ops/lanewise.hpp"

namespace cudaguard::ptx {
namespace {

using U = uint64_t;
using Word = uint32_t;

bool is_signed(const Instruction& in) { return in.type.kind == Type::kSigned; }

template <class Operation>
void logic(Decoder& d) {
  const Type type = d.take_type();
  d.operands({type});
  if (d.name() == "not") {
    d.add_source(d.builder.linker().constant(~U{0}));
  } else {
    d.add_source(d.next(), type);
  }
  d.out.run = lanewise<U, U>([](U a, U b) { return Operation()(a, b); });
  if (type != kPred) return;
  d.out.run = [](Warp& warp, const Instruction& in, Mask lanes) {
    warp.set_predicate(in.operands[0], lanes,
                       Operation()(warp.predicate(in.source(0)), warp.predicate(in.source(1))));
  };
}

void logical_not(Decoder& d) {
  d.operands({d.take_type()});
  d.out.run =
      lanewise<U>([](const Instruction& in, U a) { return (a & low_bits(in.type.bits)) == 0; });
}

void truth_table(Decoder& d) {
  d.take_type();
  d.operands({kB32, kB32, kB32, kB32});
  d.out.run = lanewise<U, U, U, U>([](U a, U b, U c, U table) {
    U result = 0;
    for (int row = 0; row < 8; ++row) {
      if ((table >> row & 1) == 0) continue;
      result |= ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) & ((row & 1) != 0 ? c : ~c);
    }
    return result;
  });
}

void shift_left(Decoder& d) {
  d.operands({d.take_type(), kB32});
  d.out.run = lanewise<U, Word>([](U a, Word count) { return count < 64 ? a << count : 0; });
}

void shift_right(Decoder& d) {
  d.operands({d.take_type(), kB32});
  d.out.run = for_integer(d.out.type, []<class T>(T) {
    return lanewise<T, Word>([](T a, Word count) -> U {
      if constexpr (std::is_signed_v<T>) return static_cast<int64_t>(a) >> std::min(count, 63U);
      return count < 64 ? static_cast<U>(a) >> count : 0;
    });
  });
}

enum CountMode : uint32_t { kWraps, kClamps, kLeft = 2 };

Word limited(const Instruction& in, Word count) {
  return (in.mode & kClamps) != 0 ? std::min(count, 32U) : count & 31;
}

void funnel_shift(Decoder& d) {
  d.out.mode = d.require_one_of({"wrap", "clamp"}) | kLeft * d.require_one_of({"r", "l"});
  d.take_type();
  d.operands({kB32, kB32, kB32});
  d.out.run = lanewise<Word, U, Word>([](const Instruction& in, Word low, U high, Word count) {
    const U both = high << 32 | low;
    return (in.mode & kLeft) != 0 ? both << limited(in, count) >> 32 : both >> limited(in, count);
  });
}

void bit_mask(Decoder& d) {
  d.out.mode = d.require_one_of({"wrap", "clamp"});
  d.take_type();
  d.operands({kB32, kB32});
  d.out.run = lanewise<Word, Word>([](const Instruction& in, Word start, Word count) {
    return low_bits(limited(in, count)) << limited(in, start);
  });
}

void extend_low_bits(Decoder& d) {
  d.out.mode = d.require_one_of({"wrap", "clamp"});
  d.operands({d.take_type(), kB32});
  d.out.run = lanewise<U, Word>([](const Instruction& in, U a, Word count) {
    return limited(in, count) == 0 ? 0 : extend(a, limited(in, count), is_signed(in));
  });
}

void count_ones(Decoder& d) {
  d.operands({d.take_type()});
  d.out.run = lanewise<U>(
      [](const Instruction& in, U a) { return std::popcount(a & low_bits(in.type.bits)); });
}

void count_leading_zeros(Decoder& d) {
  d.operands({d.take_type()});
  d.out.run = lanewise<U>([](const Instruction& in, U a) {
    return in.type.bits - std::bit_width(a & low_bits(in.type.bits));
  });
}

void find_top_bit(Decoder& d) {
  d.out.mode = d.take("shiftamt") ? 1 : 0;
  d.operands({d.take_type()});
  d.out.run = lanewise<U>([](const Instruction& in, U a) -> U {
    a = extend(a, in.type.bits, is_signed(in));
    const U width = std::bit_width(is_signed(in) && a >> 63 != 0 ? ~a : a);
    return in.mode != 0 && width != 0 ? in.type.bits - width : width - 1;
  });
}

void find_nth_bit(Decoder& d) {
  d.take_type();
  d.operands({kB32, kB32, kB32});
  d.out.run = lanewise<Word, Word, int32_t>([](Word mask, Word at, int64_t nth) {
    if (nth == 0) return at < 32 && (mask >> at & 1) != 0 ? at : ~Word{0};
    for (int64_t left = std::abs(nth); at<32; at += nth> 0 ? 1 : -1) {
      if ((mask >> at & 1) != 0 && --left == 0) return at;
    }
    return ~Word{0};
  });
}

void reverse(Decoder& d) {
  d.operands({d.take_type()});
  d.out.run = lanewise<U>([](const Instruction& in, U a) {
    U result = 0;
    for (int i = 0; i < in.type.bits; ++i, a >>= 1) result = result << 1 | (a & 1);
    return result;
  });
}

void extract_field(Decoder& d) {
  d.operands({d.take_type(), kB32, kB32});
  d.out.run =
      lanewise<U, uint8_t, uint8_t>([](const Instruction& in, U a, Word start, Word count) -> U {
        a = extend(a, in.type.bits, is_signed(in));
        if (count == 0 || (start >= 64 && !is_signed(in))) return 0;
        a = is_signed(in) ? static_cast<int64_t>(a) >> std::min(start, 63U) : a >> start;
        return extend(a, std::min(count, 64U), is_signed(in));
      });
}

void insert_field(Decoder& d) {
  const Type type = d.take_type();
  d.operands({type, type, kB32, kB32});
  d.out.run = lanewise<U, U, uint8_t, uint8_t>([](U field, U into, Word start, Word count) {
    if (start >= 64) return into;
    const U mask = low_bits(count) << start;
    return (into & ~mask) | (field << start & mask);
  });
}

void permute(Decoder& d) {
  d.take_type();
  d.out.mode = d.take_one_of({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"}).value_or(~0U) + 1;
  d.operands({kB32, kB32, kB32});
  d.out.run = lanewise<Word, U, Word>([](const Instruction& in, Word low, U high, Word selector) {
    // Each named mode stands for four ordinary selectors.
    static constexpr std::array<U, 6> kNamed = {0x6543'5432'4321'3210, 0x0123'7012'6701'5670,
                                                0x3333'2222'1111'0000, 0x3333'3222'3211'3210,
                                                0x3210'2210'1110'0000, 0x3232'1010'3232'1010};
    if (in.mode != 0) selector = kNamed[in.mode - 1] >> (16 * (selector & 3));
    U result = 0;
    for (int i = 0; i < 4; ++i, selector >>= 4) {
      const U byte = (high << 32 | low) >> (8 * (selector & 7)) & 0xff;
      result |= ((selector & 8) != 0 ? (byte >> 7) * 0xff : byte) << (8 * i);
    }
    return result;
  });
}

constexpr auto kOpcodes = std::to_array<Opcode>({
    {"and", Role::kAnd, logic<std::bit_and<>>},
    {"or", Role::kOr, logic<std::bit_or<>>},
    {"xor", Role::kCompute, logic<std::bit_xor<>>},
    {"not", Role::kCompute, logic<std::bit_xor<>>},
    {"cnot", Role::kCompute, logical_not},
    {"lop3", Role::kCompute, truth_table},
    {"shl", Role::kCompute, shift_left},
    {"shr", Role::kCompute, shift_right},
    {"shf", Role::kCompute, funnel_shift},
    {"bmsk", Role::kCompute, bit_mask},
    {"szext", Role::kCompute, extend_low_bits},
    {"popc", Role::kCompute, count_ones},
    {"clz", Role::kCompute, count_leading_zeros},
    {"bfind", Role::kCompute, find_top_bit},
    {"fns", Role::kCompute, find_nth_bit},
    {"brev", Role::kCompute, reverse},
    {"bfe", Role::kCompute, extract_field},
    {"bfi", Role::kCompute, insert_field},
    {"prmt", Role::kCompute, permute},
});

}  // namespace

std::span<const Opcode> bit_opcodes() { return kOpcodes; }

}  // namespace cudaguard::ptx
