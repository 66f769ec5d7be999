#include "shim/checks/graphs/node_origins.hpp"

namespace cudaguard {
namespace {

/// As far as can be told without a kernel's layout.
bool are_alike(const GraphShape::Node& a, const GraphShape::Node& b) {
  if (a.type != b.type || a.after != b.after || a.work.index() != b.work.index()) return false;
  const Launch* one = std::get_if<Launch>(&a.work);
  const Launch* other = std::get_if<Launch>(&b.work);
  return !one ||
         (one->handle == other->handle && one->grid == other->grid && one->block == other->block);
}

}  // namespace

void NodeOrigins::add(CUgraph graph, CUgraphNode node, NodeOrigin origin) {
  const std::lock_guard lock(mutex_);
  graphs_[graph].nodes.insert_or_assign(node, std::move(origin));
}

std::optional<NodeOrigin> NodeOrigins::find(CUgraph graph, CUgraphNode node) const {
  const std::lock_guard lock(mutex_);
  const auto known = graphs_.find(graph);
  if (known == graphs_.end()) return std::nullopt;
  const auto origin = known->second.nodes.find(node);
  return origin == known->second.nodes.end() ? std::nullopt : std::optional(origin->second);
}

void NodeOrigins::copied(CUgraph original, CUgraph copy, CUgraph owner) {
  const std::optional<GraphShape> from = GraphShape::read(driver_, original);
  const std::optional<GraphShape> to = GraphShape::read(driver_, copy);
  if (!from || !to ||
      !std::equal(from->nodes.begin(), from->nodes.end(), to->nodes.begin(), to->nodes.end(),
                  are_alike))
    return;
  if (owner) {
    const std::lock_guard lock(mutex_);
    graphs_[owner].children.push_back(copy);
  }
  for (size_t i = 0; i < from->nodes.size(); ++i) {
    if (auto origin = find(original, from->nodes[i].handle))
      add(copy, to->nodes[i].handle, *std::move(origin));
    if (const CUgraph* child = std::get_if<CUgraph>(&from->nodes[i].work)) {
      copied(*child, std::get<CUgraph>(to->nodes[i].work), copy);
    }
  }
}

void NodeOrigins::destroyed(CUgraph graph) {
  std::unique_lock lock(mutex_);
  const auto known = graphs_.extract(graph);
  lock.unlock();
  if (!known) return;
  for (CUgraph child : known.mapped().children) destroyed(child);
}

}  // namespace cudaguard
