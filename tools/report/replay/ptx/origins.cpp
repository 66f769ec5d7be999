#include "tools/report/replay/ptx/origins.hpp"

namespace cudaguard::replay {
namespace {

using ptx::Role;

constexpr Origins::Source kSeveral{.address = 1};

}  // namespace

Origins::Source& Origins::of(const ptx::Warp& warp, const ptx::Operand& operand, int lane) {
  if (operand.bank != ptx::Bank::kRegister) return none_ = {};
  return rows_[{warp.number(), warp.first_row() + operand.row}][lane];
}

Origins::Source& Origins::in_memory(const ptx::Warp& warp, ptx::Space space, uint64_t address,
                                    int lane) {
  return memory_[{space == ptx::Space::kLocal ? int64_t{warp.number()} * ptx::kWarpSize + lane : -1,
                  address}];
}

Origins::Source Origins::combine(const ptx::Warp& warp, const ptx::Instruction& in, int lane) {
  const auto holds = [&](size_t index) {
    return (warp.predicate(in.source(index)) >> lane & 1) != 0;
  };
  const Role role = in.role;
  if (role == Role::kExchange) return kSeveral;
  if (role == Role::kSelect) {
    const Source chosen = of(warp, in.source(holds(2) ? 0 : 1), lane);
    return chosen.address != 0 ? chosen : of(warp, in.source(2), lane);
  }
  // One true operand settles an `or`, and one false operand an `and`.
  for (size_t i = 0; i < 2 && in.type == ptx::kPred && (role == Role::kOr || role == Role::kAnd);
       ++i) {
    if (holds(i) == (role == Role::kOr)) return of(warp, in.source(i), lane);
  }
  Source found;
  for (size_t i = in.destination_count; i < in.operand_count; ++i) {
    const Source next = of(warp, in.operands[i], lane);
    if (next.address != 0)
      found = found.address == 0 || found.address == next.address ? next : kSeveral;
  }
  return found;
}

void Origins::follow(const ptx::Warp& warp, const ptx::Instruction& in, ptx::Mask lanes) {
  ptx::for_each_lane(lanes, [&](int lane) {
    const Source source = combine(warp, in, lane);
    for (size_t i = 0; i < in.destination_count; ++i) of(warp, in.operands[i], lane) = source;
  });
}

}  // namespace cudaguard::replay
