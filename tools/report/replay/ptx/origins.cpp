#include "tools/report/replay/ptx/origins.hpp"

namespace cudaguard::replay {

using ptx::Role;

PerLane<Lineage>& Origins::of(const ptx::Warp& warp, const ptx::Operand& operand) {
  if (operand.bank != ptx::Bank::kRegister) return none_;
  return rows_[{warp.number(), warp.first_row() + operand.row}];
}

void Origins::choose_way(const ptx::Warp& warp, const ptx::Operand& condition, Mask lanes) {
  for_each_lane(lanes, [&](int lane) { ways_[warp.number()][lane] = of(warp, condition)[lane]; });
}

void Origins::forget_way(const ptx::Warp& warp, Mask lanes) {
  for_each_lane(lanes, [&](int lane) { ways_[warp.number()][lane] = {}; });
}

Lineage Origins::combine(const ptx::Warp& warp, const ptx::Instruction& in, int lane) {
  const auto source = [&](size_t index) { return of(warp, in.source(index))[lane]; };
  const auto holds = [&](size_t index) {
    return (warp.predicate(in.source(index)) >> lane & 1) != 0;
  };
  if (in.role == Role::kExchange) return Lineage::several();
  if (in.role == Role::kSelect) {
    const Lineage chosen = source(holds(2) ? 0 : 1);
    return chosen.is_none() ? source(2) : chosen;
  }
  // One true operand settles an `or`, and one false operand an `and`.
  const bool is_logic = in.type == ptx::kPred && (in.role == Role::kOr || in.role == Role::kAnd);
  for (size_t i = 0; is_logic && i < 2; ++i) {
    if (holds(i) == (in.role == Role::kOr)) return source(i);
  }
  Lineage found;
  for (size_t i = in.destination_count; i < in.operand_count; ++i)
    found = found.joined_with(of(warp, in.operands[i])[lane]);
  return found;
}

void Origins::follow(const ptx::Warp& warp, const ptx::Instruction& in, Mask lanes) {
  for_each_lane(lanes, [&](int lane) {
    const Lineage lineage = combine(warp, in, lane);
    for (size_t i = 0; i < in.destination_count; ++i) of(warp, in.operands[i])[lane] = lineage;
  });
}

}  // namespace cudaguard::replay
