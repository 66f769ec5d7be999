#include "shim/checks/graphs/node_reader.hpp"

namespace cudaguard {

NodeOrigin NodeReader::origin_here(int32_t device) {
  const log::StackId stack = recorder_.stacks().capture();
  return {.stack = stack,
          .sequence = recorder_.next_sequence(),
          .device = device,
          .stack_hold = recorder_.dictionary().hold(stack)};
}

void NodeReader::captured(CUstream stream, const NodeWork& work, int32_t device) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CUgraph graph = nullptr;
  const CUgraphNode* last = nullptr;
  size_t count = 0;
  // What the stream's next node would depend on is the new one, unless this was an empty copy.
  if (driver_.capture_info(stream, &status, nullptr, &graph, &last, &count) != CUDA_SUCCESS ||
      status != CU_STREAM_CAPTURE_STATUS_ACTIVE || count != 1 ||
      (std::holds_alternative<Transfer>(work) && origins.find(graph, *last))) {
    return;
  }
  CUgraphNode node = *last;
  NodeOrigin origin = origin_here(device);
  const Launch* launch = std::get_if<Launch>(&work);
  for (const Flight& flight :
       launch && launch->is_graph ? std::vector<Flight>() : read(work, origin)) {
    origin.kernel = flight.kernel;
    origin.code = flight.code;
    std::set<uint64_t> addresses;
    for (const log::Extent& extent : flight.operation.extents()) addresses.insert(extent.address);
    if (flight.kernel)
      for_each_pointer_word(flight.operation.tail, [&](uint64_t word) { addresses.insert(word); });
    for (const uint64_t address : addresses) {
      const ShadowMap::Ref tensor = recorder_.tensors().live_at(address);
      if (!tensor || (tensor->record.flags & log::kMadeInCapture) == 0) continue;
      origin.private_tensors.push_back(tensor->record);
      recorder_.buffers().mark(address, &ShadowMap::Buffer::is_graphs_pool);
    }
  }
  origins.add(graph, node, std::move(origin));
}

std::vector<Flight> NodeReader::read(const NodeWork& work, const NodeOrigin& origin) {
  std::vector<Flight> flights;
  const CUgraph* child = std::get_if<CUgraph>(&work);
  if (const std::optional<GraphShape> shape =
          child ? GraphShape::read(driver_, *child) : std::nullopt) {
    for (const GraphShape::Node& node : shape->nodes)
      std::ranges::move(read(*child, node, origin), std::back_inserter(flights));
    return flights;
  }
  Flight flight{.private_tensors = origin.private_tensors, .stack_hold = origin.stack_hold};
  log::OperationRecord& record = flight.operation.record;
  record.stack = origin.stack;
  record.captured = origin.sequence;
  record.device = origin.device;
  if (const Launch* launch = std::get_if<Launch>(&work)) {
    flight.kernel = kernels_.find(*launch, nullptr);
    flight.code = codes_.find(launch->handle);
    if (!flight.code && flight.kernel == origin.kernel) flight.code = origin.code;
    record.type = log::OperationType::kLaunch;
    record.symbol = flight.kernel->symbol;
    if (flight.code) record.code = flight.code->record.id;
    flight.kernel->describe(*launch, flight.operation);
  } else if (const Transfer* transfer = std::get_if<Transfer>(&work)) {
    record.type = transfer->type;
    record.symbol = recorder_.call_symbol(
        transfer->type == log::OperationType::kSet ? "memset node" : "memcpy node");
    flight.operation.tail = log::bytes_of(transfer->extents.data(), transfer->extents.size());
  } else if (child) {
    // It must stay a candidate, or another node would be blamed for it.
    record.type = log::OperationType::kGraphLaunch;
    record.symbol = recorder_.call_symbol("a node that cannot be looked into");
  } else {
    return flights;
  }
  flights.push_back(std::move(flight));
  return flights;
}

std::vector<Flight> NodeReader::read(CUgraph graph, const GraphShape::Node& node,
                                     const NodeOrigin& fallback) {
  return read(node.work, origins.find(graph, node.handle).value_or(fallback));
}

}  // namespace cudaguard
