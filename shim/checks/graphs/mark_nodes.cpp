#include "shim/checks/graphs/mark_nodes.hpp"

#include <algorithm>

#include "shim/state/launches/graph_run.hpp"

namespace cudaguard {
namespace {

constexpr unsigned kThreadsToClear = 256;

/// No node can be taken out of a graph that allocates or frees, and graphs with conditions have
/// rules of their own.
bool is_ordinary(const GraphShape::Node& node) {
  switch (node.type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
    case CU_GRAPH_NODE_TYPE_MEMCPY:
    case CU_GRAPH_NODE_TYPE_MEMSET:
    case CU_GRAPH_NODE_TYPE_GRAPH:
    case CU_GRAPH_NODE_TYPE_HOST:
    case CU_GRAPH_NODE_TYPE_EMPTY:
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP: return true;
    default: return false;
  }
}

/// A child graph that owns allocations makes its parent such a graph too.
bool is_ordinary_throughout(const Driver& driver, const GraphShape& shape) {
  return std::all_of(shape.nodes.begin(), shape.nodes.end(), [&](const GraphShape::Node& node) {
    const CUgraph* child = std::get_if<CUgraph>(&node.work);
    const std::optional<GraphShape> inner = child ? GraphShape::read(driver, *child) : std::nullopt;
    return is_ordinary(node) && (!child || (inner && is_ordinary_throughout(driver, *inner)));
  });
}

}  // namespace

bool MarkNodes::suit(const GraphShape& shape) const {
  const auto has_work = [](const GraphShape::Node& node) { return node.has_work(); };
  return shape.has_plain_edges && is_ordinary_throughout(driver_, shape) &&
         std::count_if(shape.nodes.begin(), shape.nodes.end(), has_work) > 1;
}

std::vector<uint32_t> MarkNodes::words_for(const GraphShape& shape) {
  std::vector<uint32_t> words;
  uint32_t count = 0;
  for (const GraphShape::Node& node : shape.nodes) words.push_back(node.has_work() ? ++count : 0);
  return words;
}

CUgraphNode MarkNodes::add_node(CUfunction function, unsigned threads, CUdeviceptr address,
                                uint32_t number, CUgraphNode after) {
  std::array<void*, 2> arguments = {&address, &number};
  const CUDA_KERNEL_NODE_PARAMS parameters{function, 1, 1, 1, threads, 1, 1, 0, arguments.data()};
  CUgraphNode node = nullptr;
  if (driver_.add_kernel_node(&node, graph_, after ? &after : nullptr, size_t{after ? 1U : 0U},
                              &parameters) != CUDA_SUCCESS)
    return nullptr;
  added_.emplace_back(node, after);
  return node;
}

bool MarkNodes::add(const GraphShape& shape, const OwnKernels& kernels, const MarkWords& marks) {
  const std::vector<uint32_t> words = words_for(shape);
  const uint32_t count = *std::max_element(words.begin(), words.end());
  CUgraphNode begin = add_node(kernels.begin, kThreadsToClear, marks.address(0), count, nullptr);
  bool is_whole = begin != nullptr;
  std::vector<CUgraphNode> mark_of(words.size());
  std::vector<CUgraphNode> from;
  std::vector<CUgraphNode> to;
  for (size_t i = 0; is_whole && i < words.size(); ++i) {
    const GraphShape::Node& node = shape.nodes[i];
    if (node.after.empty()) from.push_back(begin);
    for (const uint32_t earlier : node.after) {
      if (mark_of[earlier]) from.push_back(mark_of[earlier]);
    }
    to.resize(from.size(), node.handle);
    if (words[i] == 0) continue;
    mark_of[i] = add_node(kernels.mark, 1, marks.address(words[i]), kStepIsDone, node.handle);
    is_whole = mark_of[i] != nullptr;
  }
  is_whole =
      is_whole && driver_.add_edges(graph_, from.data(), to.data(), from.size()) == CUDA_SUCCESS;
  if (!is_whole) remove();
  return is_whole;
}

CUgraphNode MarkNodes::as_the_programs(CUgraphNode node) const {
  const auto ours = std::find_if(added_.begin(), added_.end(),
                                 [&](const auto& one) { return one.first == node; });
  return ours == added_.end() ? node : ours->second;
}

// In the order of their adding, so that the program's sinks become sinks again in their own order.
void MarkNodes::remove() {
  for (const auto& [node, after] : std::exchange(added_, {})) driver_.destroy_node(node);
}

}  // namespace cudaguard
