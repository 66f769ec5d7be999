// cvt, between all integer and floating-point types.
#include <algorithm>

#include "tools/ptx/ops/floats.hpp"

namespace cudaguard::ptx {
namespace {

using U = uint64_t;

enum Mode : uint32_t { kToWhole = 1, kRelu = 2, kTiesAway = 4 };

bool is_signed(Type type) { return type.kind == Type::kSigned; }
U integer_source(const Instruction& in, U raw) {
  return extend(raw, in.source_type.bits, is_signed(in.source_type));
}
U largest(Type type) { return low_bits(is_signed(type) ? type.bits - 1 : type.bits); }
U smallest(Type type) { return is_signed(type) ? ~largest(type) : 0; }

/// In a conversion, `.ftz` is about single precision only.
double float_source(const Instruction& in, U raw) {
  const double value = in.source_type.is_small_float() ? widen(raw, in.source_type)
                                                       : read_float(in, in.source_type, raw);
  if ((in.mode & kRelu) != 0 && value <= 0) return 0;
  return (in.mode & kToWhole) != 0 ? round_to_integer(value, in.rounding) : value;
}

uint16_t to_small(const Instruction& in, double value) {
  return narrow(in.saturates ? saturated(value) : value, in.type, in.rounding);
}

Handler integer_to_integer(const Instruction& decoded) {
  if (decoded.saturates) {
    return lanewise<U>([](const Instruction& in, U raw) -> U {
      const U value = integer_source(in, raw);
      if (!is_signed(in.source_type) || value >> 63 == 0) return std::min(value, largest(in.type));
      return std::max(static_cast<int64_t>(value), static_cast<int64_t>(smallest(in.type)));
    });
  }
  if (decoded.source_type.bits == 32 && decoded.type.bits == 64) {
    return is_signed(decoded.source_type) ? lanewise<int32_t>([](int32_t a) { return a; })
                                          : lanewise<uint32_t>([](uint32_t a) { return a; });
  }
  return lanewise<U>([](const Instruction& in, U raw) {
    return extend(integer_source(in, raw), in.type.bits, is_signed(in.type));
  });
}

U float_to_integer(const Instruction& in, U raw) {
  const double value = float_source(in, raw);
  if (std::isnan(value)) {
    return in.source_type == kF64 || in.type.bits == 64 ? U{1} << (in.type.bits - 1) : 0;
  }
  if (value >= static_cast<double>(largest(in.type))) return largest(in.type);
  if (value <= static_cast<double>(static_cast<int64_t>(smallest(in.type))))
    return smallest(in.type);
  return value < 0 ? static_cast<int64_t>(value) : static_cast<U>(value);
}

template <class T>
T integer_to(const Instruction& in, U raw) {
  const U value = integer_source(in, raw);
  return is_signed(in.source_type) ? static_cast<T>(static_cast<int64_t>(value))
                                   : static_cast<T>(value);
}

template <class T>
Handler to_native(const Instruction& decoded) {
  if (decoded.source_type.is_float()) {
    return lanewise<U>([](const Instruction& in, U raw) {
      return finished(in, static_cast<T>(float_source(in, raw)));
    });
  }
  return lanewise<U>(
      [](const Instruction& in, U raw) { return finished(in, integer_to<T>(in, raw)); });
}

Handler to_small_float(const Instruction& decoded) {
  if (decoded.type.packed == 2) {
    return lanewise<U, U>([](const Instruction& in, U high, U low) {
      return U{to_small(in, float_source(in, high))} << 16 | to_small(in, float_source(in, low));
    });
  }
  return lanewise<U>([](const Instruction& in, U raw) {
    return to_small(
        in, in.source_type.is_float() ? float_source(in, raw) : integer_to<double>(in, raw));
  });
}

/// A tf32 is a float whose low 13 bits do not count. `mode` says whether ties go away from zero.
uint32_t to_tensor_float(const Instruction& in, uint32_t bits) {
  constexpr uint32_t kUnit = 1U << 13;
  if (std::isnan(std::bit_cast<float>(bits))) return 0x7fffffff & -kUnit;
  const uint32_t tie = (in.mode & kTiesAway) != 0 || (bits & kUnit) != 0 ? 1 : 0;
  return (in.rounding == Rounding::kNearest ? bits + kUnit / 2 - 1 + tie : bits) & -kUnit;
}

void convert_to_tensor_float(Decoder& d) {
  const uint32_t rounding = d.require_one_of({"rn", "rz", "rna"});
  if (rounding == 1) d.out.rounding = Rounding::kTowardZero;
  if (rounding == 2) d.out.mode = kTiesAway;
  if (d.take_type() != kF32) d.unsupported();
  d.operands({kF32});
  d.out.run = lanewise<uint32_t>(
      [](const Instruction& in, uint32_t bits) { return to_tensor_float(in, bits); });
}

void convert(Decoder& d) {
  if (d.take("tf32")) return convert_to_tensor_float(d);
  Instruction& in = d.out;
  d.take_float_modes();
  if (const auto rounding = d.take_one_of({"rni", "rzi", "rmi", "rpi"})) {
    in.rounding = static_cast<Rounding>(*rounding);
    in.mode |= kToWhole;
  }
  if (d.take("relu")) in.mode |= kRelu;
  const Type to = d.take_type();
  const Type from = in.source_type = d.take_type();
  if (to == kPred || from == kPred || from.packed == 2) d.unsupported();
  d.operands({from});
  if (to.packed == 2) d.add_source(d.next(), from);

  if (to.is_small_float()) {
    in.run = to_small_float(in);
  } else if (to.is_float()) {
    in.run = to == kF32 ? to_native<float>(in) : to_native<double>(in);
    if ((in.mode & kToWhole) == 0) apply_rounding(in);
  } else if (from.is_float()) {
    in.run =
        lanewise<U>([](const Instruction& self, U raw) { return float_to_integer(self, raw); });
  } else {
    in.run = integer_to_integer(in);
  }
}

constexpr auto kOpcodes = std::to_array<Opcode>({
    {"cvt", Role::kCompute, convert},
});

}  // namespace

std::span<const Opcode> convert_opcodes() { return kOpcodes; }

}  // namespace cudaguard::ptx
