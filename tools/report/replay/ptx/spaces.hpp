// PTX's state spaces, as the engine knows them.
#pragma once

#include "tools/ptx/types.hpp"
#include "tools/report/replay/engine/events.hpp"

namespace cudaguard::replay {

/// Empty for the generic space.
inline std::optional<Space> for_engine(ptx::Space space) {
  switch (space) {
    case ptx::Space::kGeneric: return std::nullopt;
    case ptx::Space::kShared: return Space::kShared;
    case ptx::Space::kLocal: return Space::kLocal;
    case ptx::Space::kParameter: return Space::kParameter;
    default: return Space::kGlobal;
  }
}

/// Calls `visit(lanes, space)`. Generic addresses first become addresses of the space they lie in.
template <class Visit>
void for_each_space(ptx::Space space, Mask lanes, PerLane<uint64_t>& addresses, Visit visit) {
  if (lanes == 0) return;
  if (space != ptx::Space::kGeneric) return visit(lanes, *for_engine(space));
  uint64_t all_bits = 0;
  for (const uint64_t address : addresses) all_bits |= address;
  if (all_bits < ptx::kSharedWindow) return visit(lanes, Space::kGlobal);
  for_each_run(
      lanes, [&](int lane) { return ptx::space_of_generic(addresses[lane]); },
      [&](Mask run, ptx::Space found) {
        for_each_lane(run, [&](int lane) { addresses[lane] -= ptx::window_of(found); });
        visit(run, *for_engine(found));
      });
}

}  // namespace cudaguard::replay
