// Puts progress marks into an executable graph. They are nodes that the program's graph has only
// while the driver instantiates it or updates from it, so the program never sees them, and its own
// nodes keep their handles.
#pragma once

#include "shim/checks/graphs/graph_shape.hpp"
#include "shim/device/mark_board.hpp"
#include "shim/device/own_kernels.hpp"

namespace cudaguard {

class MarkNodes {
 public:
  /// Whether nodes can be added to this graph and taken out again, with no change in what it does.
  bool suit(const GraphShape& shape) const;
  /// Node by node, its word among the marks, or zero.
  static std::vector<uint32_t> words_for(const GraphShape& shape);

  MarkNodes(const Driver& driver, CUgraph graph) : driver_(driver), graph_(graph) {}
  ~MarkNodes() { remove(); }
  MarkNodes(const MarkNodes&) = delete;
  MarkNodes& operator=(const MarkNodes&) = delete;

  /// All or nothing.
  bool add(const GraphShape& shape, const OwnKernels& kernels, const MarkWords& marks);
  bool are_added() const { return !added_.empty(); }
  /// The program's node that one of ours follows. Any other stays as it is.
  CUgraphNode as_the_programs(CUgraphNode node) const;
  void remove();

 private:
  CUgraphNode add_node(CUfunction function, unsigned threads, CUdeviceptr address, uint32_t number,
                       CUgraphNode after);

  const Driver& driver_;
  CUgraph graph_;
  std::vector<std::pair<CUgraphNode, CUgraphNode>> added_;  ///< Ours, and the one that it follows.
};

}  // namespace cudaguard
