#include "tools/report/replay/ptx/registers.hpp"

namespace cudaguard::replay {
namespace {

using ptx::Role;

template <class Combine>
Tags each_lane(const Tags& a, const Tags& b, Combine combine) {
  Tags result;
  for (int lane = 0; lane < kWarpSize; ++lane) result[lane] = combine(a[lane], b[lane]);
  return result;
}

}  // namespace

std::optional<Tags> Registers::derive(const ptx::Warp& warp, const ptx::Instruction& in) const {
  const size_t count = in.operand_count - in.destination_count;
  const auto source = [&](size_t index) -> const Tags& {
    return index < count ? tags_or_none(warp, in.source(index)) : kNoTags;
  };
  if (in.destination_count != 1 || in.operands[0].bits != 64) return std::nullopt;
  if (&source(0) == &kNoTags && &source(1) == &kNoTags && &source(2) == &kNoTags)
    return std::nullopt;
  switch (in.role) {
    case Role::kMove: return source(0);
    case Role::kAdd:
    case Role::kOr: return each_lane(source(0), source(1), tag_of_sum);
    case Role::kSubtract: return each_lane(source(0), source(1), tag_of_difference);
    case Role::kMultiplyAdd:
      return each_lane(each_lane(source(0), source(1), tag_of_mixture), source(2), tag_of_sum);
    case Role::kAnd:  // It aligns the pointer, or takes its low bits.
      if (in.source(1).bank != ptx::Bank::kConstant) break;
      return warp.read(in.source(1))[0] >> 63 != 0 ? source(0) : kNoTags;
    case Role::kSelect: {
      Tags chosen = source(1);
      for_each_lane(warp.predicate(in.source(2)),
                    [&](int lane) { chosen[lane] = source(0)[lane]; });
      return chosen;
    }
    default: break;
  }
  return each_lane(each_lane(source(0), source(1), tag_of_mixture), source(2), tag_of_mixture);
}

void Registers::follow_closely(const ptx::Warp& warp, const ptx::Instruction& in, Mask lanes,
                               Mask from_unknown) {
  switch (in.role) {
    case Role::kSelect: {
      const Mask first = warp.predicate(in.source(2));
      from_unknown = unknown(warp, in.source(2)) | (unknown(warp, in.source(0)) & first) |
                     (unknown(warp, in.source(1)) & ~first);
      break;
    }
    case Role::kCarryIn: from_unknown |= carry; [[fallthrough]];
    case Role::kCarryOut: carry = (carry & ~lanes) | (from_unknown & lanes); break;
    case Role::kExchange:
      // Lanes that come later, or never, have a say too.
      from_unknown =
          (from_unknown & lanes) != 0 || lanes != warp.alive() || has_lost_lanes ? lanes : 0;
      break;
    case Role::kUnpredictable:
    case Role::kBlockBarrier: from_unknown = lanes; break;
    default: break;
  }
  const std::optional<Tags> derived = derive(warp, in);
  for (size_t i = 0; i < in.destination_count; ++i) {
    set(warp, in.operands[i].row, lanes, from_unknown, derived ? &*derived : nullptr);
  }
}

}  // namespace cudaguard::replay
