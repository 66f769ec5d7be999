// The calls on what a node does.
#include "tools/sim/driver/graph_api.hpp"
#include "tools/sim/driver/launch.hpp"
#include "tools/sim/lacks.hpp"

namespace cudaguard::sim {
namespace {

KernelCall& call_of(CUgraphNode node) {
  return *operation_of(node, CU_GRAPH_NODE_TYPE_KERNEL).holds<KernelCall>();
}

void require_known(CUkernelNodeAttrID id) {
  if (id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE || id == CU_LAUNCH_ATTRIBUTE_PRIORITY) return;
  lacks_call("attribute " + std::to_string(id) + " of a kernel node is not implemented");
  throw Failure{CUDA_ERROR_NOT_SUPPORTED};
}

#if CUDA_VERSION >= 12020
/// The newer structs begin with the members of the older ones.
template <class Older, class Newer>
Older* as_older(Newer& parameters) {
  static_assert(sizeof(Older) <= sizeof(Newer));
  return reinterpret_cast<Older*>(&parameters);
}

Operation embed(const CUDA_CHILD_GRAPH_NODE_PARAMS& child) {
#if CUDA_VERSION >= 12090
  if (child.ownership == CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE) {
    const std::shared_ptr<Graph> moved = valid(child.graph).shared_from_this();
    api::destroy_graph(child.graph);
    moved->is_child = true;
    return {CU_GRAPH_NODE_TYPE_GRAPH, moved};
  }
#endif
  return child_operation(child.graph);
}
#endif

}  // namespace

Operation empty_operation() { return {}; }

Operation child_operation(CUgraph graph) {
  require(!valid(graph).has_memory_nodes, CUDA_ERROR_NOT_SUPPORTED);
  std::shared_ptr<Graph> copy = clone(*graph);
  copy->is_child = true;
  return {CU_GRAPH_NODE_TYPE_GRAPH, std::move(copy)};
}

#if CUDA_VERSION >= 12020
Operation any_operation(CUgraphNodeParams* parameters) {
  CUgraphNodeParams& p = checked(parameters);
  require((p.reserved0[0] | p.reserved0[1] | p.reserved0[2] | p.reserved2) == 0,
          CUDA_ERROR_INVALID_VALUE);
  switch (p.type) {
    case CU_GRAPH_NODE_TYPE_EMPTY: return {};
    case CU_GRAPH_NODE_TYPE_KERNEL:
      return kernel_operation(as_older<CUDA_KERNEL_NODE_PARAMS>(p.kernel));
    case CU_GRAPH_NODE_TYPE_MEMCPY: return kCopyInContext(&p.memcpy.copyParams, p.memcpy.copyCtx);
    case CU_GRAPH_NODE_TYPE_MEMSET:
      return kSetInContext(as_older<CUDA_MEMSET_NODE_PARAMS>(p.memset), p.memset.ctx);
    case CU_GRAPH_NODE_TYPE_HOST: return host_operation(as_older<CUDA_HOST_NODE_PARAMS>(p.host));
    case CU_GRAPH_NODE_TYPE_GRAPH: return embed(p.graph);
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT: return wait_operation(p.eventWait.event);
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD: return record_operation(p.eventRecord.event);
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
      return allocation_operation(as_older<CUDA_MEM_ALLOC_NODE_PARAMS>(p.alloc));
    case CU_GRAPH_NODE_TYPE_MEM_FREE: return free_operation(p.free.dptr);
    default:
      lacks_call("building a node of type " + std::to_string(p.type) + " is not implemented");
      throw Failure{CUDA_ERROR_NOT_SUPPORTED};
  }
}
#endif

void set_node(Node& node, Operation operation) {
  require(operation.type == node.operation.type, CUDA_ERROR_INVALID_VALUE);
  require(!operation.holds<GraphMemory>(), CUDA_ERROR_NOT_SUPPORTED);
  if (KernelCall* call = operation.holds<KernelCall>()) {
    operation = node_launch(parameters_of(*call), call_of(&node).manner);  // Attributes stay.
  }
  node.operation = std::move(operation);
}

void api::node_type(CUgraphNode node, CUgraphNodeType* type) {
  checked(type) = valid(node).operation.type;
}

void api::kernel_of_node(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS* parameters) {
  checked(parameters) = parameters_of(call_of(node));
}

void api::node_attribute(CUgraphNode node, CUkernelNodeAttrID id, CUkernelNodeAttrValue* value) {
  const LaunchManner& manner = call_of(node).manner;
  require_known(id);
  if (id == CU_LAUNCH_ATTRIBUTE_PRIORITY) checked(value).priority = manner.priority;
  if (id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
    checked(value).cooperative = manner.cooperative ? 1 : 0;
}

void api::set_node_attribute(CUgraphNode node, CUkernelNodeAttrID id,
                             const CUkernelNodeAttrValue* value) {
  LaunchManner manner = call_of(node).manner;
  require_known(id);
  if (id == CU_LAUNCH_ATTRIBUTE_PRIORITY) manner.priority = checked(value).priority;
  if (id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) manner.cooperative = checked(value).cooperative != 0;
  node->operation = node_launch(parameters_of(call_of(node)), manner);
}

void api::graph_of_node(CUgraphNode node, CUgraph* graph) {
  checked(graph) = operation_of(node, CU_GRAPH_NODE_TYPE_GRAPH).holds<Graph>();
}

void api::batch_of_node(CUgraphNode node, CUDA_BATCH_MEM_OP_NODE_PARAMS* parameters) {
  Operation& operation = operation_of(node, CU_GRAPH_NODE_TYPE_BATCH_MEM_OP);
  checked(parameters) = {operation.placements.front().context, 1,
                         &std::get<CUstreamBatchMemOpParams>(operation.parameters), 0};
}

}  // namespace cudaguard::sim
