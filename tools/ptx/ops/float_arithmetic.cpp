// Arithmetic in half, bfloat16, single and double precision. Where hardware may approximate, the
// result here is the host's, which is at least as close.
#include "tools/ptx/ops/floats.hpp"

namespace cudaguard::ptx {
namespace {

enum Mode : uint32_t { kKeepsNan = 1, kRelu = 2 };

template <class T, size_t>
using Repeat = T;

template <class T, class Operation, size_t... Index>
Handler native(const Instruction& decoded, std::index_sequence<Index...> /*unused*/) {
  if (!decoded.flushes && !decoded.saturates && decoded.mode == 0) {
    return lanewise<Repeat<T, Index>...>(
        [](Repeat<T, Index>... values) { return canonical(Operation()(values...)); });
  }
  return lanewise<Repeat<T, Index>...>([](const Instruction& in, Repeat<T, Index>... values) {
    if ((in.mode & kKeepsNan) != 0 && (std::isnan(values) || ...)) return canonical(T{NAN});
    return finished(in, Operation()((in.flushes ? flushed(values) : values)...));
  });
}

template <class Operation, size_t... Index>
Handler pairwise(std::index_sequence<Index...> /*unused*/) {
  return lanewise<Repeat<uint64_t, Index>...>(
      [](const Instruction& in, Repeat<uint64_t, Index>... raw) {
        const auto half = [&](int shift) {
          return to_register(
              finished(in, Operation()(static_cast<float>(read_float(in, kF32, raw >> shift))...)));
        };
        return half(32) << 32 | half(0);
      });
}

/// Computed in double precision, which is wide enough for the second rounding to do no harm.
template <class Operation, size_t... Index>
Handler small(std::index_sequence<Index...> /*unused*/) {
  return lanewise<Repeat<uint32_t, Index>...>([](const Instruction& in,
                                                 Repeat<uint32_t, Index>... raw) {
    const auto compute = [&](auto... values) {
      if ((in.mode & kKeepsNan) != 0 && (std::isnan(values) || ...)) return double{NAN};
      const double result = Operation()(values...);
      return (in.mode & kRelu) != 0 && result <= 0 ? 0.0 : result;
    };
    uint32_t packed = 0;
    for (int i = 0; i < in.type.packed; ++i) {
      packed |= uint32_t{small_result(in, compute(read_float(in, in.type, raw, i)...))} << (16 * i);
    }
    return packed;
  });
}

template <size_t Arity, class Operation, class SmallOperation = Operation>
void arithmetic(Decoder& d) {
  const Type type = d.take_type();
  d.take_float_modes();
  if (d.take_one_of({"approx", "full"})) d.out.role = Role::kUnpredictable;
  if (d.take("NaN")) d.out.mode |= kKeepsNan;
  if (type.is_small_float() && d.take("relu")) d.out.mode |= kRelu;
  d.add_destination(d.next());
  for (size_t i = 0; i < Arity; ++i) d.add_source(d.next(), type);

  constexpr auto kSources = std::make_index_sequence<Arity>();
  if (type.is_small_float()) {
    d.out.run = small<SmallOperation>(kSources);
    return;
  }
  if (type.packed == 1) {
    d.out.run = type == kF32 ? native<float, Operation>(d.out, kSources)
                             : native<double, Operation>(d.out, kSources);
  } else if constexpr (Arity > 1) {
    d.out.run = pairwise<Operation>(kSources);
  }
  apply_rounding(d.out);
}

constexpr auto kAdd = [](auto a, auto b) { return a + b; };
constexpr auto kSubtract = [](auto a, auto b) { return a - b; };
constexpr auto kMultiply = [](auto a, auto b) { return a * b; };
constexpr auto kDivide = [](auto a, auto b) { return a / b; };
constexpr auto kFused = [](auto a, auto b, auto c) { return std::fma(a, b, c); };
constexpr auto kAbsolute = [](auto a) { return std::fabs(a); };
constexpr auto kNegate = [](auto a) { return -a; };
constexpr auto kReciprocal = [](auto a) { return 1 / a; };
constexpr auto kRoot = [](auto a) { return std::sqrt(a); };
constexpr auto kReciprocalRoot = [](auto a) { return 1 / std::sqrt(a); };
constexpr auto kSine = [](auto a) { return std::sin(a); };
constexpr auto kCosine = [](auto a) { return std::cos(a); };
constexpr auto kLogarithm = [](auto a) { return std::log2(a); };
constexpr auto kPower = [](auto a) { return std::exp2(a); };
constexpr auto kTanh = [](auto a) { return std::tanh(a); };
constexpr auto kCopySign = [](auto sign, auto value) { return std::copysign(value, sign); };
// A NaN loses, and -0 is less than +0.
constexpr auto kMinimum = [](auto a, auto b) {
  return std::isnan(b) || a < b || (a == b && std::signbit(a)) ? a : b;
};
constexpr auto kMaximum = [](auto a, auto b) {
  return std::isnan(b) || a > b || (a == b && !std::signbit(a)) ? a : b;
};

/// The product is exact but the sum may not be. Rounding it to an odd number keeps the trace of
/// what was lost, which decides a later tie.
constexpr auto kSmallFused = [](double a, double b, double c) {
  const double product = a * b;
  const double sum = product + c;
  const double from_c = sum - product;
  const double lost = (product - (sum - from_c)) + (c - from_c);
  const bool nudge = std::isfinite(sum) && lost != 0 && (to_register(sum) & 1) == 0;
  return nudge ? std::nextafter(sum, lost > 0 ? INFINITY : -INFINITY) : sum;
};

template <class T>
void run_test(Warp& warp, const Instruction& in, Mask lanes) {
  Mask result = 0;
  for_each_lane(lanes, [&](int lane) {
    const T value = from_register<T>(warp.read(in.source(0))[lane]);
    const bool subnormal = std::fpclassify(value) == FP_SUBNORMAL;
    const std::array<bool, 6> answers = {std::isfinite(value),
                                         std::isinf(value),
                                         !std::isnan(value),
                                         std::isnan(value),
                                         std::isfinite(value) && !subnormal,
                                         subnormal};
    result |= Mask{answers[in.mode]} << lane;
  });
  warp.set_predicate(in.operands[0], lanes, result);
}

void test(Decoder& d) {
  d.out.mode =
      d.require_one_of({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  const Type type = d.take_type();
  d.operands({type});
  if (!type.is_small_float()) d.out.run = type == kF32 ? run_test<float> : run_test<double>;
}

constexpr auto kOpcodes = std::to_array<Opcode>({
    {"add", Role::kAdd, arithmetic<2, decltype(kAdd)>},
    {"sub", Role::kSubtract, arithmetic<2, decltype(kSubtract)>},
    {"mul", Role::kCompute, arithmetic<2, decltype(kMultiply)>},
    {"div", Role::kCompute, arithmetic<2, decltype(kDivide)>},
    {"fma", Role::kCompute, arithmetic<3, decltype(kFused), decltype(kSmallFused)>},
    {"mad", Role::kMultiplyAdd, arithmetic<3, decltype(kFused), decltype(kSmallFused)>},
    {"abs", Role::kCompute, arithmetic<1, decltype(kAbsolute)>},
    {"neg", Role::kCompute, arithmetic<1, decltype(kNegate)>},
    {"min", Role::kCompute, arithmetic<2, decltype(kMinimum)>},
    {"max", Role::kCompute, arithmetic<2, decltype(kMaximum)>},
    {"rcp", Role::kCompute, arithmetic<1, decltype(kReciprocal)>},
    {"sqrt", Role::kCompute, arithmetic<1, decltype(kRoot)>},
    {"rsqrt", Role::kCompute, arithmetic<1, decltype(kReciprocalRoot)>},
    {"sin", Role::kCompute, arithmetic<1, decltype(kSine)>},
    {"cos", Role::kCompute, arithmetic<1, decltype(kCosine)>},
    {"lg2", Role::kCompute, arithmetic<1, decltype(kLogarithm)>},
    {"ex2", Role::kCompute, arithmetic<1, decltype(kPower)>},
    {"tanh", Role::kCompute, arithmetic<1, decltype(kTanh)>},
    {"copysign", Role::kCompute, arithmetic<2, decltype(kCopySign)>},
    {"testp", Role::kCompute, test},
});

}  // namespace

std::span<const Opcode> float_opcodes() { return kOpcodes; }

}  // namespace cudaguard::ptx
