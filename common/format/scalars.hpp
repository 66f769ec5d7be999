// The types of element that cudaguard can read from a buffer.
#pragma once

#include <array>
#include <cmath>
#include <string_view>

#include "common/format/encoding.hpp"

namespace cudaguard::log {

/// The numbers are part of the log's format.
enum class Scalar : uint8_t {
  kUnknown,
  kBool,
  kInt8,
  kUint8,
  kInt16,
  kUint16,
  kInt32,
  kUint32,
  kInt64,
  kUint64,
  kFloat16,
  kBfloat16,
  kFloat32,
  kFloat64,
};

struct ScalarInfo {
  std::string_view dtype;  ///< PyTorch's name.
  uint64_t size;
  std::array<std::string_view, 2> spellings;  ///< As a demangler writes them.
};

inline constexpr auto kScalars = std::to_array<ScalarInfo>({
    {"", 0, {}},
    {"bool", 1, {"bool"}},
    {"int8", 1, {"signed char", "char"}},
    {"uint8", 1, {"unsigned char"}},
    {"int16", 2, {"short"}},
    {"uint16", 2, {"unsigned short"}},
    {"int32", 4, {"int"}},
    {"uint32", 4, {"unsigned int"}},
    {"int64", 8, {"long", "long long"}},
    {"uint64", 8, {"unsigned long", "unsigned long long"}},
    {"float16", 2, {"__half", "c10::Half"}},
    {"bfloat16", 2, {"__nv_bfloat16", "c10::BFloat16"}},
    {"float32", 4, {"float"}},
    {"float64", 8, {"double"}},
});

inline const ScalarInfo& info(Scalar type) {
  const auto index = static_cast<size_t>(type);
  return kScalars[index < kScalars.size() ? index : 0];
}

inline bool is_float(Scalar type) { return type >= Scalar::kFloat16 && type <= Scalar::kFloat64; }
inline bool is_integer(Scalar type) { return type >= Scalar::kInt8 && type <= Scalar::kUint64; }

inline Scalar scalar_spelled(std::string_view name) {
  for (size_t i = 1; i < kScalars.size() && !name.empty(); ++i) {
    if (name == kScalars[i].spellings[0] || name == kScalars[i].spellings[1]) return Scalar(i);
  }
  return Scalar::kUnknown;
}

inline Scalar scalar_of_dtype(std::string_view dtype) {
  for (size_t i = 1; i < kScalars.size(); ++i) {
    if (dtype == kScalars[i].dtype) return Scalar(i);
  }
  return Scalar::kUnknown;
}

// `bits` holds an element in its low bytes.

/// A uint64 wraps.
inline int64_t integer_value(Scalar type, uint64_t bits) {
  switch (type) {
    case Scalar::kInt8: return static_cast<int8_t>(bits);
    case Scalar::kInt16: return static_cast<int16_t>(bits);
    case Scalar::kInt32: return static_cast<int32_t>(bits);
    default: return static_cast<int64_t>(bits);
  }
}

inline double float_value(Scalar type, uint64_t bits) {
  if (type == Scalar::kFloat64) return std::bit_cast<double>(bits);
  if (type != Scalar::kFloat16) {
    return std::bit_cast<float>(
        static_cast<uint32_t>(type == Scalar::kFloat32 ? bits : bits << 16));
  }
  const auto exponent = static_cast<int>(bits >> 10 & 31);
  const auto fraction = static_cast<int>(bits & 1023);
  double value =
      (exponent == 0 ? fraction : fraction + 1024) * 0x1p-25 * (1 << std::max(exponent, 1));
  if (exponent == 31) value = fraction == 0 ? INFINITY : NAN;
  return (bits >> 15 & 1) != 0 ? -value : value;
}

}  // namespace cudaguard::log
