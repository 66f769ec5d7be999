// Where each node of the program's graphs was captured or added. The driver knows all else.
#pragma once

#include <mutex>
#include <unordered_map>

#include "shim/checks/graphs/graph_shape.hpp"
#include "shim/state/launches/pending_launch.hpp"

namespace cudaguard {

struct NodeOrigin {
  log::StackId stack{};
  log::Sequence sequence = 0;
  int32_t device = log::kNoDevice;
  /// The driver may tell another handle for a captured kernel than the one that was launched.
  std::shared_ptr<Kernel> kernel;
  std::shared_ptr<Code> code;
  std::vector<log::BufferRecord> private_tensors;
  log::Dictionary::Hold stack_hold;
};

/// Thread-safe.
class NodeOrigins {
 public:
  explicit NodeOrigins(const Driver& driver) : driver_(driver) {}

  void add(CUgraph graph, CUgraphNode node, NodeOrigin origin);
  std::optional<NodeOrigin> find(CUgraph graph, CUgraphNode node) const;
  /// `owner` is the graph that the copy is a child of, or null.
  void copied(CUgraph original, CUgraph copy, CUgraph owner);
  void destroyed(CUgraph graph);

 private:
  struct Known {
    std::unordered_map<CUgraphNode, NodeOrigin> nodes;
    std::vector<CUgraph> children;
  };

  const Driver& driver_;
  mutable std::mutex mutex_;
  std::unordered_map<CUgraph, Known> graphs_;
};

}  // namespace cudaguard
