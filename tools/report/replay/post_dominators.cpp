#include "tools/report/replay/post_dominators.hpp"

#include <utility>

namespace cudaguard::replay {
namespace {

/// Those from which the end can be reached, the end itself last.
std::vector<uint32_t> postorder_from_the_end(const FlowGraph& graph) {
  const auto end = static_cast<uint32_t>(graph.size());
  std::vector<std::vector<uint32_t>> predecessors(end + 1);
  for (uint32_t at = 0; at < end; ++at) {
    for (const uint32_t next : graph[at]) predecessors[next].push_back(at);
  }
  std::vector<uint32_t> order;
  std::vector<bool> seen(end + 1);
  for (std::vector<uint32_t> path = {end}; !path.empty();) {
    std::vector<uint32_t>& left = predecessors[path.back()];
    if (left.empty()) {
      order.push_back(path.back());
      path.pop_back();
      continue;
    }
    const uint32_t earlier = left.back();
    left.pop_back();
    if (!seen[earlier]) path.push_back(earlier);
    seen[earlier] = true;
  }
  return order;
}

}  // namespace

/// The iterative algorithm of Cooper, Harvey and Kennedy, on the reversed graph.
std::vector<uint32_t> post_dominators(const FlowGraph& graph) {
  const std::vector<uint32_t> order = postorder_from_the_end(graph);
  std::vector<uint32_t> rank(graph.size() + 1);
  for (uint32_t i = 0; i < order.size(); ++i) rank[order[i]] = i;
  std::vector<uint32_t> meeting(graph.size() + 1, kNowhere);
  meeting.back() = graph.size();
  const auto common = [&](uint32_t a, uint32_t b) {
    while (a != b) {
      uint32_t& lower = rank[a] < rank[b] ? a : b;
      lower = meeting[lower];
    }
    return a;
  };
  for (bool changed = true; std::exchange(changed, false);) {
    for (auto at = order.rbegin() + 1; at != order.rend(); ++at) {
      uint32_t found = kNowhere;
      for (const uint32_t next : graph[*at]) {
        if (meeting[next] != kNowhere) found = found == kNowhere ? next : common(found, next);
      }
      changed = std::exchange(meeting[*at], found) != found || changed;
    }
  }
  return meeting;
}

}  // namespace cudaguard::replay
