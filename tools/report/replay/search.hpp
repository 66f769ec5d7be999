// Looks through a launch's blocks, the likeliest first, on all cores.
#pragma once

#include "tools/report/replay/engine/engine.hpp"

namespace cudaguard::replay {

struct Findings {
  std::optional<Violation> violation;
  bool met_goal = false;  ///< Else the violation is real, but may not be what was seen.
  Gaps gaps;
  uint64_t blocks_run = 0;
};

/// With no count of threads, as many as there are cores.
Findings search(const Scene& scene, const Goal& goal, Deadline deadline, unsigned threads = 0);

/// Runs the launch once more, for all that this defect touches.
Footprint measure(const Scene& scene, const Violation& defect, Deadline deadline);

}  // namespace cudaguard::replay
