#include "shim/checks/graphs/graph_shape.hpp"

#include <unordered_map>
#include <unordered_set>

#include "shim/cuda/graph_decoders.hpp"

namespace cudaguard {
namespace {

/// For the calls that first tell a count and then fill an array.
template <class Call, class Handle>
std::optional<std::vector<CUgraphNode>> listed(const Call& call, Handle handle) {
  size_t count = 0;
  if (call(handle, nullptr, &count) != CUDA_SUCCESS) return std::nullopt;
  std::vector<CUgraphNode> nodes(count);
  if (count > 0 && call(handle, nodes.data(), &count) != CUDA_SUCCESS) return std::nullopt;
  return nodes;
}

template <class Parameters, class Call>
NodeWork ask(const Call& call, CUgraphNode node) {
  Parameters parameters{};
  return call(node, &parameters) == CUDA_SUCCESS ? decode::work_of(parameters) : NodeWork();
}

NodeWork work_of(const Driver& driver, CUgraphNode node, CUgraphNodeType type) {
  switch (type) {
    case CU_GRAPH_NODE_TYPE_KERNEL: return ask<CUDA_KERNEL_NODE_PARAMS>(driver.kernel_node, node);
    case CU_GRAPH_NODE_TYPE_MEMCPY: return ask<CUDA_MEMCPY3D>(driver.copy_node, node);
    case CU_GRAPH_NODE_TYPE_MEMSET: return ask<CUDA_MEMSET_NODE_PARAMS>(driver.set_node, node);
    case CU_GRAPH_NODE_TYPE_GRAPH: return ask<CUgraph>(driver.child_node, node);
    default: return {};
  }
}

/// Whether what the node runs is hidden from us: a condition's bodies, or a kernel that the driver
/// does not tell.
bool is_opaque(const GraphShape::Node& node) {
  constexpr int kConditional = 13;  // The headers of early CUDA 12 lack it.
  return static_cast<int>(node.type) >= kConditional ||
         (!node.has_work() &&
          (node.type == CU_GRAPH_NODE_TYPE_KERNEL || node.type == CU_GRAPH_NODE_TYPE_GRAPH));
}

using Dependencies = std::unordered_map<CUgraphNode, std::vector<CUgraphNode>>;

/// Depth first from the sinks, through the dependencies in their order, as an update pairs nodes.
/// A chain can be too long for recursion.
std::vector<CUgraphNode> in_order(const std::vector<CUgraphNode>& handles,
                                  const Dependencies& dependencies) {
  std::unordered_set<CUgraphNode> inner;
  for (const auto& [node, earlier] : dependencies) inner.insert(earlier.begin(), earlier.end());
  std::unordered_set<CUgraphNode> seen;
  std::vector<CUgraphNode> order;
  std::vector<std::pair<CUgraphNode, size_t>> path;
  for (CUgraphNode sink : handles) {
    if (!inner.contains(sink)) path.emplace_back(sink, 0);
    while (!path.empty()) {
      const std::vector<CUgraphNode>& earlier = dependencies.at(path.back().first);
      if (path.back().second == earlier.size()) {
        order.push_back(path.back().first);
        path.pop_back();
      } else if (CUgraphNode next = earlier[path.back().second++];
                 dependencies.contains(next) && seen.insert(next).second) {
        path.emplace_back(next, 0);
      }
    }
  }
  return order;
}

}  // namespace

void GraphShape::Node::read_work(const Driver& driver) {
  work = work_of(driver, handle, type);
  if (is_opaque(*this)) work = CUgraph{};
}

std::optional<GraphShape> GraphShape::read(const Driver& driver, CUgraph graph) {
  const auto handles = graph ? listed(driver.graph_nodes, graph) : std::nullopt;
  if (!handles) return std::nullopt;
  GraphShape shape;
  Dependencies dependencies;
  for (CUgraphNode handle : *handles) {
    auto earlier = listed(driver.node_dependencies, handle);
    shape.has_plain_edges &= earlier.has_value();
    dependencies[handle] = std::move(earlier).value_or(std::vector<CUgraphNode>());
  }
  std::unordered_map<CUgraphNode, uint32_t> positions;
  for (CUgraphNode handle : shape.has_plain_edges ? in_order(*handles, dependencies) : *handles) {
    Node node{handle};
    if (driver.node_type(handle, &node.type) != CUDA_SUCCESS) return std::nullopt;
    node.read_work(driver);
    for (CUgraphNode earlier : dependencies[handle]) {
      const auto position = positions.find(earlier);
      if (position == positions.end()) {
        shape.has_plain_edges = false;  // Or it has a cycle, which the driver will refuse.
      } else {
        node.after.push_back(position->second);
      }
    }
    positions[handle] = shape.nodes.size();
    shape.nodes.push_back(std::move(node));
  }
  shape.has_plain_edges &= shape.nodes.size() == handles->size();
  return shape;
}

}  // namespace cudaguard
