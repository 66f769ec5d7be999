// A graph's nodes and edges, as the driver tells them.
#pragma once

#include <vector>

#include "shim/cuda/calls.hpp"
#include "shim/cuda/driver.hpp"

namespace cudaguard {

struct GraphShape {
  struct Node {
    CUgraphNode handle = nullptr;
    CUgraphNodeType type{};
    NodeWork work;  ///< Valid until the graph is changed. A null graph if it is hidden from us.
    std::vector<uint32_t> after;

    void read_work(const Driver& driver);
    bool has_work() const { return !std::holds_alternative<std::monostate>(work); }
  };

  /// Empty if the driver does not tell the nodes.
  static std::optional<GraphShape> read(const Driver& driver, CUgraph graph);

  /// Each comes after its dependencies. Two graphs whose nodes an update would pair have them in
  /// the same order.
  std::vector<Node> nodes;
  /// Not so if an edge is of a special kind, such as a programmatic dependency.
  bool has_plain_edges = true;
};

}  // namespace cudaguard
