// The vocabulary of PTX: types, state spaces and shapes.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string_view>

#include "common/thread_layout.hpp"

namespace cudaguard::ptx {

/// Malformed input, or something that this executor lacks. The text names it.
class Error : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

using cudaguard::Dim3;
using cudaguard::kWarpSize;

enum class Space : uint8_t { kGeneric, kGlobal, kConstant, kShared, kLocal, kParameter };

struct Type {
  enum Class : uint8_t { kBits, kUnsigned, kSigned, kFloat, kBrainFloat, kPredicate };
  Class kind = kBits;
  uint8_t bits = 0;    ///< Of one element.
  uint8_t packed = 1;  ///< 2 for f16x2, bf16x2 and f32x2.

  bool is_float() const { return kind == kFloat || kind == kBrainFloat; }
  bool is_small_float() const { return is_float() && bits == 16; }
  uint32_t bytes() const { return bits * packed / 8U; }
  bool operator==(const Type&) const = default;
};

inline constexpr Type kB32{Type::kBits, 32};
inline constexpr Type kB64{Type::kBits, 64};
inline constexpr Type kF32{Type::kFloat, 32};
inline constexpr Type kF64{Type::kFloat, 64};
inline constexpr Type kPred{Type::kPredicate, 1};

/// Names are without the dot.
std::optional<Type> type_named(std::string_view name);
std::optional<Space> space_named(std::string_view name);

constexpr uint64_t align_up(uint64_t value, uint64_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

// Where the other spaces appear among generic addresses. No host or device memory lies there.
inline constexpr uint64_t kWindowSize = uint64_t{1} << 24;
inline constexpr uint64_t kSharedWindow = 0x00fe'0000'0000'0000;
inline constexpr uint64_t kLocalWindow = kSharedWindow + (uint64_t{1} << 40);
inline constexpr uint64_t kParameterWindow = kSharedWindow + (uint64_t{2} << 40);
inline constexpr uint64_t kCodeWindow = kSharedWindow + (uint64_t{3} << 40);

/// Global and constant addresses are generic ones as they are.
constexpr uint64_t window_of(Space space) {
  switch (space) {
    case Space::kShared: return kSharedWindow;
    case Space::kLocal: return kLocalWindow;
    case Space::kParameter: return kParameterWindow;
    default: return 0;
  }
}

constexpr Space space_of_generic(uint64_t address) {
  if (address < kSharedWindow) return Space::kGlobal;
  for (const Space space : {Space::kShared, Space::kLocal, Space::kParameter}) {
    if (address - window_of(space) < kWindowSize) return space;
  }
  return Space::kGlobal;
}

}  // namespace cudaguard::ptx
