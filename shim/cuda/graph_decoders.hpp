// As decoders.hpp, for the calls that make and change graphs.
#pragma once

#include "shim/cuda/decoders.hpp"

namespace cudaguard::decode {

template <class Kernel>
requires requires(Kernel kernel) { kernel.kernelParams; }
NodeWork work_of(const Kernel& p) {
  void* handle = p.func;
  if constexpr (requires { p.kern; }) {
    if (!handle) handle = p.kern;
  }
  Launch launch = shaped(handle, p, nullptr);
  launch.parameters = p.kernelParams;
  launch.extra = p.extra;
  return launch;
}

template <class Set>
requires requires(Set set) { set.elementSize; }
NodeWork work_of(const Set& p) {
  return Transfer{log::OperationType::kSet,
                  nullptr,
                  {{.address = p.dst,
                    .width = p.width * p.elementSize,
                    .rows = p.height,
                    .pitch = p.pitch,
                    .written = 1}}};
}

inline NodeWork work_of(const CUDA_MEMCPY3D& box) { return copy_of_box(box, nullptr); }
inline NodeWork work_of(CUgraph child) { return child; }

#if CUDA_VERSION >= 12020
inline NodeWork work_of(const CUgraphNodeParams& p) {
  switch (p.type) {
    case CU_GRAPH_NODE_TYPE_KERNEL: return work_of(p.kernel);
    case CU_GRAPH_NODE_TYPE_MEMCPY: return work_of(p.memcpy.copyParams);
    case CU_GRAPH_NODE_TYPE_MEMSET: return work_of(p.memset);
    case CU_GRAPH_NODE_TYPE_GRAPH: return p.graph.graph;
    default: return {};
  }
}
#endif

template <class P>
NodeWork work_in(const P& p) {
  if constexpr (requires { p.nodeParams; })
    return p.nodeParams ? work_of(*p.nodeParams) : NodeWork();
  if constexpr (requires { p.copyParams; })
    return p.copyParams ? work_of(*p.copyParams) : NodeWork();
  if constexpr (requires { p.memsetParams; })
    return p.memsetParams ? work_of(*p.memsetParams) : NodeWork();
  if constexpr (requires { p.childGraph; }) return p.childGraph;
}

template <class P>
Call add_node(const P& p, CUstream /*s*/) {
  const NodeWork work = work_in(p);
  const CUgraph* child = std::get_if<CUgraph>(&work);
  return NodeAddition{p.phGraphNode, p.hGraph, child ? *child : nullptr};
}

template <class P>
Call update_node(const P& p, CUstream /*s*/) {
  return NodeUpdate{p.hGraphExec, p.hNode, work_in(p)};
}

template <class P>
Call clone_graph(const P& p, CUstream /*s*/) {
  return GraphClone{p.phGraphClone, p.originalGraph};
}

template <class P>
Call destroy_graph(const P& p, CUstream /*s*/) {
  return GraphEnd{p.hGraph};
}

template <class P>
Call instantiate(const P& p, CUstream /*s*/) {
  Instantiation call{.graph = p.hGraph};
  uint64_t flags = 0;
  if constexpr (requires { p.phGraphExec; }) call.result = p.phGraphExec;
  if constexpr (requires { p.hGraphExec; }) call.updated = p.hGraphExec;
  if constexpr (requires { p.flags; }) flags = p.flags;
  if constexpr (requires { p.phErrorNode; }) call.blamed[0] = p.phErrorNode;
  if constexpr (requires { p.hErrorNode_out; }) call.blamed[0] = p.hErrorNode_out;
  if constexpr (requires { p.resultInfo; }) {
    if (p.resultInfo) call.blamed = {&p.resultInfo->errorNode, &p.resultInfo->errorFromNode};
  }
  if constexpr (requires { p.instantiateParams; }) {
    if (p.instantiateParams) {
      flags = p.instantiateParams->flags;
      call.blamed[0] = &p.instantiateParams->hErrNode_out;
    }
  }
  call.is_for_device = (flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) != 0;
  return call;
}

}  // namespace cudaguard::decode
