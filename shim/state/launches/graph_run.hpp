// What an executable graph does, and which of its nodes one replay has got to.
#pragma once

#include <vector>

#include "shim/state/launches/mark_words.hpp"
#include "shim/state/launches/pending_launch.hpp"

namespace cudaguard {

/// One node of the graph.
struct Step {
  std::vector<uint32_t> after;  ///< Earlier steps.
  /// A kernel, copy or set; all those of a child graph; or nothing.
  std::vector<PendingLaunch> work;
  uint32_t mark = 0;  ///< Its word among the marks, or zero.
};

/// Word 0 of the marks counts the replays that have begun. Each of them clears the other words.
inline constexpr uint32_t kStepIsDone = 0x646f6e65;

struct Plan {
  std::vector<std::shared_ptr<const Step>> steps;
  std::shared_ptr<const MarkWords> marks;  ///< May be null.
};

struct GraphRun {
  std::shared_ptr<const Plan> plan;
  uint32_t number = 0;  ///< Among the launches that the driver took.
};

/// Visits each node, with its number from 1 and its step.
template <class Visit>
void for_each_node(const Plan& plan, Visit visit) {
  uint32_t number = 0;
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    for (const PendingLaunch& work : plan.steps[i]->work) visit(work, ++number, i);
  }
}

/// A node, as a part of this launch of its graph.
PendingLaunch as_part_of(const log::OperationRecord& launch, const Plan& plan,
                         const PendingLaunch& work, uint32_t number);

/// Whether it is a launch of a graph of several nodes, whose marks a fault has wiped.
bool has_lost_node_marks(const PendingLaunch& launch);

/// The first `most` nodes that may be running, by the marks as they are now.
std::vector<PendingLaunch> running_nodes(const PendingLaunch& launch, size_t most);

}  // namespace cudaguard
