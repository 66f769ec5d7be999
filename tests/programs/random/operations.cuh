// What the random kernels are made of. Each operation is defined for all operands, and gives the
// same result on the host and on the device.
//
// A thread whose result is not the host's reads just past a buffer. The host's result is spoilt for
// the last thread, so an audit must find that thread of each kernel, and no earlier one.
#pragma once

#include <cmath>
#include <cstdint>
#include <random>
#include <type_traits>

#include "../harness.hpp"

#define BOTH __host__ __device__
#ifdef __CUDA_ARCH__
#define EITHER(on_device, on_host) (on_device)
#else
#define EITHER(on_device, on_host) (on_host)
#endif

using u32 = uint32_t;
using s32 = int32_t;
using u64 = unsigned long long;
using s64 = long long;

template <class T>
using Bits = std::make_unsigned_t<T>;
template <class T>
constexpr int kWidth = 8 * sizeof(T);

// clang-format off
template <class T> BOTH T sum(T a, T b) { return Bits<T>(a) + Bits<T>(b); }
template <class T> BOTH T difference(T a, T b) { return Bits<T>(a) - Bits<T>(b); }
template <class T> BOTH T product(T a, T b) { return Bits<T>(a) * Bits<T>(b); }
template <class T> BOTH T negated(T a) { return 0 - Bits<T>(a); }
template <class T> BOTH T magnitude(T a) { return a > 0 ? a : negated(a); }
template <class T> BOTH T least(T a, T b) { return a < b ? a : b; }
template <class T> BOTH T greatest(T a, T b) { return a > b ? a : b; }
template <class T> BOTH T shifted_left(T a, T b) { return Bits<T>(a) << (b & (kWidth<T> - 1)); }
template <class T> BOTH T shifted_right(T a, T b) { return a >> (b & (kWidth<T> - 1)); }
template <class T> BOTH T rotated(T a, T b) { return shifted_left(a, b) | shifted_right<Bits<T>>(a, negated(b)); }
template <class T> BOTH T quotient(T a, T b) { return b == 0 || b == T(-1) ? a : a / b; }
template <class T> BOTH T rest(T a, T b) { return b == 0 || b == T(-1) ? a : a % b; }
template <class T> BOTH T ones(T a) { return EITHER(__popcll, __builtin_popcountll)(Bits<T>(a)); }
template <class T> BOTH T first_set(T a) { return EITHER(__ffsll, __builtin_ffsll)(Bits<T>(a)); }
template <class T> BOTH T leading_zeros(T a) { return EITHER(__clzll(a), a == 0 ? 64 : __builtin_clzll(a)); }
template <class T> BOTH T bit_field(T a, T b, T c) { return shifted_right(a, b) & (shifted_left<Bits<T>>(1, c) - 1); }
template <class T> BOTH T wide_sum(T a, T b, T c) { return ((unsigned __int128)u64(a) + u64(b) - u64(c)) >> 60; }

template <class T> BOTH T real_sum(T a, T b) { return a + b; }
template <class T> BOTH T real_product(T a, T b) { return a * b; }
template <class T> BOTH T real_quotient(T a, T b) { return a / b; }
template <class T> BOTH T real_fused(T a, T b) { return fma(a, b, -a); }
template <class T> BOTH T real_least(T a, T b) { return fmin(a, b) + T(0); }
template <class T> BOTH T real_root(T a, T b) { return sqrt(fabs(a)) - b; }
// clang-format on

template <class T>
BOTH T high_product(T a, T b) {
  using Wide = std::conditional_t<std::is_signed_v<T>, __int128, unsigned __int128>;
  return Wide(a) * Wide(b) >> kWidth<T>;
}

template <class T>
BOTH T reversed(T a) {
  u32 mirror = 0;
  for (int bit = 0; bit < 32; ++bit) mirror |= (u32(a) >> bit & 1) << (31 - bit);
  return EITHER(__brev(a), mirror);
}

template <class T>
BOTH T permuted(T a, T b, T picks) {
  u32 word = 0;
  for (int i = 0; i < 4; ++i)
    word |= ((u64(b) << 32 | u32(a)) >> 8 * (picks >> 4 * i & 7) & 0xff) << 8 * i;
  return EITHER(__byte_perm(a, b, picks & 0x7777), word);
}

template <class T>
BOTH T distance_plus(T a, T b, T c) {
  return EITHER(__sad(a, b, c), u32(greatest<s32>(a, b)) - u32(least<s32>(a, b)) + u32(c));
}

template <class T>
BOTH T dot_product(T a, T b, T c) {
  u32 total = c;
  for (int at = 0; at < 32; at += 8) total += int8_t(a >> at) * int8_t(b >> at);
  return EITHER(u32(__dp4a(s32(a), s32(b), s32(c))), total);
}

/// A number that is out of range gives its exponent and its leading digits.
template <class T, class Real>
BOTH T whole(Real a) {
  if (a > (std::is_signed_v<T> ? Real(-2e9) : Real(0)) && a < Real(sizeof(T) == 8 ? 4e18 : 2e9))
    return T(a);
  const float narrow = a;
  u32 bits = 0;
  memcpy(&bits, &narrow, sizeof bits);
  return a != a ? 1 : bits & 0x7fffffff;
}

inline BOTH __noinline__ u64 called(u64 value, u32 depth) {
  return depth == 0 ? value : called(value * 3 + depth, depth - 1) ^ called(value >> 1, depth / 2);
}

constexpr int kThreads = 96;
constexpr int kInputs = 4;

template <class Case>
__global__ void compare(const u64* inputs, const u64* expected, u64* probe) {
  if (Case::of(inputs + kInputs * threadIdx.x) != expected[threadIdx.x]) probe[0] = probe[1];
}

template <class Case>
void launch(int seed) {
  std::mt19937_64 random(seed);
  u64 inputs[kThreads * kInputs];
  u64 expected[kThreads];
  for (u64& input : inputs) {
    const u64 shapes[] = {random(), random() >> random() % 64,
                          (1ULL << random() % 64) + random() % 3 - 1, random() % 5};
    input = shapes[random() % 4] ^ (random() % 4 == 0 ? ~0ULL : 0);
  }
  for (int thread = 0; thread < kThreads; ++thread)
    expected[thread] = Case::of(inputs + kInputs * thread);
  ++expected[kThreads - 1];
  const auto on_device = [](const void* bytes, size_t size) {
    u64* copy = nullptr;
    OK(cudaMalloc(&copy, size));
    OK(cudaMemcpy(copy, bytes, size, cudaMemcpyHostToDevice));
    return copy;
  };
  compare<Case><<<1, kThreads>>>(on_device(inputs, sizeof inputs),
                                 on_device(expected, sizeof expected),
                                 on_device(inputs, sizeof *inputs));
  finish();
}
