// How a launch's threads are arranged in grids, blocks and warps, whatever code they run.
#pragma once

#include <bit>
#include <cstdint>

namespace cudaguard {

inline constexpr int kWarpSize = 32;

/// One bit for each lane of a warp.
using Mask = uint32_t;
inline constexpr Mask kAllLanes = ~Mask{0};

template <class Visit>
inline void for_each_lane(Mask lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

/// Calls `visit(run, key)` for each run of consecutive lanes that have the same `key_of(lane)`,
/// from the lowest lane on.
template <class KeyOf, class Visit>
inline void for_each_run(Mask lanes, KeyOf key_of, Visit visit) {
  while (lanes != 0) {
    const auto key = key_of(std::countr_zero(lanes));
    Mask rest = lanes & (lanes - 1);
    while (rest != 0 && key_of(std::countr_zero(rest)) == key) rest &= rest - 1;
    visit(lanes & ~rest, key);
    lanes = rest;
  }
}

struct Dim3 {
  uint32_t x = 1;
  uint32_t y = 1;
  uint32_t z = 1;

  uint64_t count() const { return uint64_t{x} * y * z; }
  /// The position of element `index`, with x running fastest.
  Dim3 position(uint64_t index) const {
    return {static_cast<uint32_t>(index % x), static_cast<uint32_t>(index / x % y),
            static_cast<uint32_t>(index / x / y)};
  }
  bool operator==(const Dim3&) const = default;
};

}  // namespace cudaguard
