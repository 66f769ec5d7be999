// Where the ways out of a branch meet again.
#pragma once

#include <cstdint>
#include <vector>

namespace cudaguard::replay {

/// The successors of each instruction. The graph's size stands for the end of the code.
using FlowGraph = std::vector<std::vector<uint32_t>>;

inline constexpr uint32_t kNowhere = ~0U;

/// Each instruction's immediate post-dominator, or kNowhere if no way leads from it to the end.
std::vector<uint32_t> post_dominators(const FlowGraph& graph);

}  // namespace cudaguard::replay
