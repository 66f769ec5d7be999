// Turns the nodes of the program's graphs into pending launches.
#pragma once

#include "shim/checks/graphs/node_origins.hpp"
#include "shim/state/kernels/kernel_table.hpp"
#include "shim/state/launches/graph_run.hpp"
#include "shim/state/memory/memory.hpp"

namespace cudaguard {

/// Visits the addresses that a node is meant to use.
template <class Visit>
void for_each_address(const PendingLaunch& node, Visit visit) {
  for (const log::Extent& extent : node.operation.extents()) visit(extent.address);
  if (!node.kernel) return;
  node.kernel->for_each_pointer(node.operation.tail, [&](uint64_t word, ArgumentWord place) {
    if (place.is_meant) visit(word);
  });
}

/// Thread-safe.
class NodeReader {
 public:
  NodeReader(const Driver& driver, Recorder& recorder, Memory& memory, KernelTable& kernels,
             CodeTable& codes)
      : origins(driver),
        driver_(driver),
        recorder_(recorder),
        memory_(memory),
        kernels_(kernels),
        codes_(codes) {}

  NodeOrigins origins;

  /// For a node that the calling thread has just made.
  NodeOrigin origin_here(int32_t device);
  /// The stream has just captured this.
  void captured(CUstream stream, const NodeWork& work, int32_t device);

  std::vector<PendingLaunch> read(const NodeWork& work, const NodeOrigin& origin);
  /// `fallback` stands for the origin of a node that was not seen to be made.
  std::vector<PendingLaunch> read(CUgraph graph, const GraphShape::Node& node,
                                  const NodeOrigin& fallback);

 private:
  const Driver& driver_;
  Recorder& recorder_;
  Memory& memory_;
  KernelTable& kernels_;
  CodeTable& codes_;
};

}  // namespace cudaguard
