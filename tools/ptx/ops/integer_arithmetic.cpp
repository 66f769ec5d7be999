// Integer arithmetic. Sums and low products are computed in 64 bits whatever their type, since
// the bits above a value's width mean nothing.
#include <algorithm>

#include "tools/ptx/ops/lanewise.hpp"

namespace cudaguard::ptx {
namespace {

using U = uint64_t;
__extension__ using Signed128 = __int128;
__extension__ using Unsigned128 = unsigned __int128;

enum Half : uint32_t { kLow, kHigh, kWide };
enum CarryMode : uint32_t { kCarryIn = 4, kCarryOut = 8, kSubtracts = 16, kMultiplies = 32 };

int32_t clamped(int64_t value) {
  return static_cast<int32_t>(std::clamp<int64_t>(value, INT32_MIN, INT32_MAX));
}

template <class T>
U high_product(T a, T b) {
  using Wide = std::conditional_t<std::is_signed_v<T>, Signed128, Unsigned128>;
  return static_cast<U>(Wide{a} * b >> (8 * sizeof(T)));
}

void run_with_carry(Warp& warp, const Instruction& in, Mask lanes) {
  const uint32_t bits = in.type.bits;
  const bool is_signed = in.type.kind == Type::kSigned;
  for_each_lane(lanes, [&](int lane) {
    const auto source = [&](size_t index) { return warp.read(in.source(index))[lane]; };
    U a = source(0);
    U b = source(1);
    if ((in.mode & kMultiplies) != 0) {
      const auto widened = [&](U raw) -> Unsigned128 {
        raw = extend(raw, bits, is_signed);
        return is_signed ? Signed128{static_cast<int64_t>(raw)} : Signed128{raw};
      };
      a = static_cast<U>(widened(a) * widened(b) >> ((in.mode & kHigh) != 0 ? bits : 0));
      b = source(2);
    }
    // A subtraction adds the complement, so the flag is set when nothing was borrowed. The manual
    // suggests the opposite, but nvcc's 128-bit division reads the flag of subc with addc.
    const bool subtracts = (in.mode & kSubtracts) != 0;
    const bool carry = (in.mode & kCarryIn) != 0 ? (warp.carry >> lane & 1) != 0 : subtracts;
    const Unsigned128 result =
        Unsigned128{a & low_bits(bits)} + ((subtracts ? ~b : b) & low_bits(bits)) + carry;
    warp.write(in.operands[0])[lane] = static_cast<U>(result);
    if ((in.mode & kCarryOut) == 0) return;
    warp.carry = (warp.carry & ~(Mask{1} << lane)) | static_cast<Mask>(result >> bits & 1) << lane;
  });
}

/// Takes over if the instruction reads or writes the carry flag.
bool decode_carry(Decoder& d, uint32_t mode) {
  if (d.name().ends_with('c')) mode |= kCarryIn;
  if (d.take("cc")) mode |= kCarryOut;
  if ((mode & (kCarryIn | kCarryOut)) == 0) return false;
  if ((mode & kCarryIn) == 0) d.out.role = Role::kCarryOut;
  d.out.mode = mode;
  d.out.run = run_with_carry;
  return true;
}

void add(Decoder& d) {
  const Type type = d.take_type();
  d.operands({type, type});
  if (decode_carry(d, 0)) return;
  d.out.run = d.take("sat")
                  ? lanewise<int32_t, int32_t>([](int64_t a, int64_t b) { return clamped(a + b); })
                  : lanewise<U, U>([](U a, U b) { return a + b; });
}

void subtract(Decoder& d) {
  const Type type = d.take_type();
  d.operands({type, type});
  if (decode_carry(d, kSubtracts)) return;
  d.out.run = d.take("sat")
                  ? lanewise<int32_t, int32_t>([](int64_t a, int64_t b) { return clamped(a - b); })
                  : lanewise<U, U>([](U a, U b) { return a - b; });
}

/// mul is mad with a constant zero.
void multiply_operands(Decoder& d, Type type) {
  d.operands({type, type});
  if (d.name().starts_with("mad")) return d.add_source(d.next(), type);
  d.add_source(d.builder.linker().constant(0));
}

void multiply(Decoder& d) {
  const uint32_t half = d.require_one_of({"lo", "hi", "wide"});
  const Type type = d.take_type();
  multiply_operands(d, type);
  if (decode_carry(d, kMultiplies | half)) return;
  d.out.run = for_integer(type, [&]<class T>(T) {
    if (half == kHigh) {
      return lanewise<T, T, U>([](T a, T b, U c) { return high_product(a, b) + c; });
    }
    return lanewise<T, T, U>(
        [](T a, T b, U c) { return static_cast<U>(a) * static_cast<U>(b) + c; });
  });
}

void multiply_24(Decoder& d) {
  d.out.mode = d.require_one_of({"lo", "hi"});
  multiply_operands(d, d.take_type());
  d.out.run = lanewise<U, U, U>([](const Instruction& in, U a, U b, U c) {
    const bool is_signed = in.type.kind == Type::kSigned;
    return (extend(a, 24, is_signed) * extend(b, 24, is_signed) >> (in.mode == kHigh ? 16 : 0)) + c;
  });
}

// Division by zero is unspecified, but raises nothing.
void divide(Decoder& d) {
  const Type type = d.take_type();
  d.operands({type, type});
  d.out.run = for_integer(type, [&]<class T>(T) {
    if (d.name() == "rem") {
      return lanewise<T, T>([](T a, T b) -> U {
        if (b == 0) return ~U{0};
        return std::is_signed_v<T> && b == static_cast<T>(-1) ? 0 : a % b;
      });
    }
    return lanewise<T, T>([](T a, T b) -> U {
      if (b == 0) return ~U{0};
      return std::is_signed_v<T> && b == static_cast<T>(-1) ? -static_cast<U>(a) : a / b;
    });
  });
}

void extreme(Decoder& d) {
  const Type type = d.take_type();
  d.operands({type, type});
  d.out.run = for_integer(type, [&]<class T>(T) {
    return d.name() == "min" ? lanewise<T, T>([](T a, T b) { return a < b ? a : b; })
                             : lanewise<T, T>([](T a, T b) { return a > b ? a : b; });
  });
}

void negate(Decoder& d) {
  d.operands({d.take_type()});
  d.out.run = lanewise<U>([](U a) { return -a; });
}

template <class T>
U distance(T a, T b) {
  return a < b ? static_cast<U>(b) - static_cast<U>(a) : static_cast<U>(a) - static_cast<U>(b);
}

void absolute(Decoder& d) {
  d.operands({d.take_type()});
  d.out.run = for_integer(
      d.out.type, []<class T>(T) { return lanewise<T>([](T a) { return distance(a, T{0}); }); });
}

void sum_of_difference(Decoder& d) {
  const Type type = d.take_type();
  d.operands({type, type, type});
  d.out.run = for_integer(type, []<class T>(T) {
    return lanewise<T, T, U>([](T a, T b, U c) { return distance(a, b) + c; });
  });
}

/// dp4a and dp2a. The mode is the first byte of b that takes part.
void dot_product(Decoder& d) {
  const bool of_bytes = d.name() == "dp4a";
  d.out.mode = of_bytes ? 0 : 2 * d.require_one_of({"lo", "hi"});
  d.take_type();
  d.out.source_type = d.take_type();
  d.out.type.bits = of_bytes ? 8 : 16;
  d.operands({kB32, kB32, kB32});
  d.out.run = lanewise<U, U, U>([](const Instruction& in, U a, U b, U sum) {
    for (uint32_t i = 0; i * in.type.bits < 32; ++i) {
      sum += extend(a >> (i * in.type.bits), in.type.bits, in.type.kind == Type::kSigned) *
             extend(b >> (8 * (in.mode + i)), 8, in.source_type.kind == Type::kSigned);
    }
    return sum;
  });
}

constexpr auto kOpcodes = std::to_array<Opcode>({
    {"add", Role::kAdd, add},
    {"addc", Role::kCarryIn, add},
    {"sub", Role::kSubtract, subtract},
    {"subc", Role::kCarryIn, subtract},
    {"mul", Role::kCompute, multiply},
    {"mad", Role::kMultiplyAdd, multiply},
    {"madc", Role::kCarryIn, multiply},
    {"mul24", Role::kCompute, multiply_24},
    {"mad24", Role::kCompute, multiply_24},
    {"div", Role::kCompute, divide},
    {"rem", Role::kCompute, divide},
    {"min", Role::kCompute, extreme},
    {"max", Role::kCompute, extreme},
    {"neg", Role::kCompute, negate},
    {"abs", Role::kCompute, absolute},
    {"sad", Role::kCompute, sum_of_difference},
    {"dp4a", Role::kCompute, dot_product},
    {"dp2a", Role::kCompute, dot_product},
});

}  // namespace

std::span<const Opcode> integer_opcodes() { return kOpcodes; }

}  // namespace cudaguard::ptx
