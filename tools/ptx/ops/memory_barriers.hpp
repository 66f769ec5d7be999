// What a copy, or an observer that stands in for one, does to an mbarrier.
#pragma once

#include <optional>

#include "tools/ptx/run/warp.hpp"

namespace cudaguard::ptx {

inline constexpr uint32_t kBarrierSize = 8;

/// The barrier at this shared address gets the bytes that a copy has delivered. Without a number,
/// it stops counting bytes until it is initialised again, and goes by its arrivals alone.
void count_copied_bytes(Warp& warp, int lane, uint64_t address, std::optional<uint32_t> bytes);

}  // namespace cudaguard::ptx
