// Follows the lineage of each register of one block, and of each thread's way through the code.
#pragma once

#include <map>

#include "tools/ptx/run/warp.hpp"
#include "tools/report/replay/engine/events.hpp"

namespace cudaguard::replay {

class Origins {
 public:
  /// A constant or a special register has none, and must not be given one.
  PerLane<Lineage>& of(const ptx::Warp& warp, const ptx::Operand& operand);

  /// Of the condition that last chose the lane's way.
  Lineage of_way(const ptx::Warp& warp, int lane) { return ways_[warp.number()][lane]; }
  void choose_way(const ptx::Warp& warp, const ptx::Operand& condition, Mask lanes);
  void forget_way(const ptx::Warp& warp, Mask lanes);

  /// For an instruction that writes only registers.
  void follow(const ptx::Warp& warp, const ptx::Instruction& in, Mask lanes);

 private:
  Lineage combine(const ptx::Warp& warp, const ptx::Instruction& in, int lane);

  std::map<std::pair<uint32_t, uint32_t>, PerLane<Lineage>> rows_;  ///< By warp and row.
  std::map<uint32_t, PerLane<Lineage>> ways_;                       ///< By warp.
  PerLane<Lineage> none_;
};

}  // namespace cudaguard::replay
