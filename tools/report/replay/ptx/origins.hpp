// Follows which loaded element each value of one block stems from. That is slow, so it is done only
// in a second run of the block that went wrong.
#pragma once

#include <map>

#include "tools/ptx/run/warp.hpp"
#include "tools/report/replay/scene.hpp"

namespace cudaguard::replay {

class Origins {
 public:
  /// No address: from no element. No size: from several.
  using Source = Origin;

  Source& of(const ptx::Warp& warp, const ptx::Operand& operand, int lane);
  Source& in_memory(const ptx::Warp& warp, ptx::Space space, uint64_t address, int lane);
  /// Of the condition that last chose the lane's way.
  Source& of_way(const ptx::Warp& warp, int lane) { return ways_[{warp.number(), lane}]; }

  void follow(const ptx::Warp& warp, const ptx::Instruction& in, ptx::Mask lanes);

  static std::optional<Origin> if_single(const Source& source) {
    return source.size != 0 ? std::optional(source) : std::nullopt;
  }

 private:
  Source combine(const ptx::Warp& warp, const ptx::Instruction& in, int lane);

  std::map<std::pair<uint32_t, uint32_t>, std::array<Source, ptx::kWarpSize>> rows_;
  std::map<std::pair<int64_t, uint64_t>, Source> memory_;
  std::map<std::pair<uint32_t, int>, Source> ways_;
  Source none_;
};

}  // namespace cudaguard::replay
