// Finds the data that a kernel's addresses and branches depend on, by trial. A few blocks run with
// made-up values for all that is lacking, and then again with one source of data hidden. If the
// replay then loses its way, that source is needed. This asks nothing of a front end but that it
// tracks what is unknown. No violation is ever taken from a trial.
#pragma once

#include "tools/report/replay/engine/engine.hpp"

namespace cudaguard::replay {

/// The part of an object from one pointer argument up to the next, or in front of the first.
struct DataSource {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t object_id = 0;
  uint64_t reach = 0;              ///< How many bytes from the start on were read.
  bool may_reach_further = false;  ///< The trial was cut short while the reach was growing.
  bool is_needed = false;
};

enum class Doubt {
  kAllData,      ///< Which sources would be missed? It gives all that the blocks touch.
  kLackingData,  ///< Which are missed? It gives only those of which the blocks read unknown bytes.
};

/// By address. A source whose trial did not end by the deadline is left out.
std::vector<DataSource> try_sources(const Scene& scene, std::span<const uint64_t> blocks,
                                    Doubt doubt, std::span<MakeChecker* const> checkers,
                                    Deadline deadline);

}  // namespace cudaguard::replay
