#include "shim/checks/operands/placement.hpp"

#include "shim/base/host_ranges.hpp"

namespace cudaguard {
namespace {

using log::BufferKind;
using log::OperandRecord;

constexpr uint64_t kNullPage = 4096;
/// The driver starts each buffer at a multiple of this.
constexpr uint64_t kAlignment = 256;
constexpr int64_t kMostSeparateMatrices = 1024;

}  // namespace

Placement::Room Placement::find_room(OperandRecord& operand) const {
  const Memory& memory = tools_.memory;
  operand.room_start = operand.room_end = 0;
  const ShadowMap::Ref buffer = memory.buffers.live_at(operand.address);
  if (!buffer) return {};
  // Of the mappings under a large tensor, only the first is marked as a segment.
  const bool is_mapping = buffer->record.kind == BufferKind::kMapped;
  const ShadowMap::Ref piece =
      buffer->is_segment || is_mapping ? memory.pieces.live_at(operand.address) : nullptr;
  const log::BufferRecord& finest = piece ? piece->record : buffer->record;
  operand.room_start = finest.address;
  operand.room_end = finest.end();
  while (is_mapping && !piece && !operand.fits()) {
    const ShadowMap::Ref next = memory.buffers.live_at(
        operand.end() > operand.room_end ? operand.room_end : operand.room_start - 1);
    if (!next || next->record.kind != BufferKind::kMapped) break;
    operand.room_start = std::min(operand.room_start, next->record.address);
    operand.room_end = std::max(operand.room_end, next->record.end());
  }
  return {buffer, piece != nullptr};
}

bool Placement::is_reachable(const ShadowMap::Buffer& buffer) const {
  return (buffer.record.reach & log::device_bit(context_.device)) != 0 ||
         tools_.contexts.has_peer_access(context_.handle, buffer.context);
}

bool Placement::is_fine(OperandRecord& operand) const {
  const Room room = find_room(operand);
  return room.buffer && !room.is_between_pieces() && operand.fits() && is_reachable(*room.buffer);
}

Standing Placement::judge(OperandRecord& operand, StreamKey stream) const {
  const Room room = find_room(operand);
  if (!room.buffer) return judge_outside(operand, stream);
  if (!operand.fits()) {
    if (has_a_buffer_for_each_matrix(operand)) return Standing::kUnchecked;
    return room.is_piece || stands_alone(room.buffer->record.kind) ? Standing::kWrong
                                                                   : Standing::kDoubtful;
  }
  if (!is_reachable(*room.buffer)) return Standing::kDoubtful;
  return room.is_between_pieces() ? judge_between_pieces(operand.address, *room.buffer)
                                  : Standing::kFine;
}

/// A program may give the distance between two allocations as the stride of a batch.
bool Placement::has_a_buffer_for_each_matrix(const OperandRecord& operand) const {
  if (operand.batches > kMostSeparateMatrices) return false;
  OperandRecord matrix = operand;
  matrix.batches = 1;
  for (int64_t batch = 0; batch < operand.batches; ++batch) {
    const OperandRecord::Offset start = operand.start_of(batch);
    const uint64_t room_before = matrix.room_start;
    matrix.address = static_cast<uint64_t>(start);
    if (matrix.address != start || !is_fine(matrix)) return false;
    if (batch > 0 && matrix.room_start == room_before) return false;
  }
  return true;
}

// A graph goes on using its tensors after their free.
Standing Placement::judge_between_pieces(uint64_t address, const ShadowMap::Buffer& segment) const {
  const ShadowMap& pieces = tools_.memory.pieces;
  if (segment.is_graphs_pool) return Standing::kUnchecked;
  if (pieces.holder_of(address)) return Standing::kWrong;
  const std::optional<ShadowMap::Buffer> freed = pieces.freed_at(address);
  const bool is_stale = freed && freed->record.allocated > segment.record.allocated &&
                        (freed->record.flags & log::kMadeInCapture) == 0;
  return is_stale ? Standing::kWrong : Standing::kUnchecked;
}

Standing Placement::judge_outside(const OperandRecord& operand, StreamKey stream) const {
  const Memory& memory = tools_.memory;
  const uint64_t address = operand.address;
  // The shim's padding and quarantine are nobody else's memory.
  if (address < kNullPage || memory.allocation_at(address)) return Standing::kWrong;
  // Nor are the bytes by which a buffer is rounded up, and no other object runs into a buffer.
  const auto line = static_cast<uint64_t>(
      std::min<OperandRecord::Offset>(operand.bytes(operand.length), kAlignment));
  for (const uint64_t near : {address / kAlignment * kAlignment, address + line - 1}) {
    const ShadowMap::Ref buffer = memory.buffers.live_at(near);
    if (buffer && buffer->record.kind == BufferKind::kDevice) return Standing::kWrong;
  }
  const auto has_wrapped = [&](uint64_t element_size) {
    const ShadowMap::Ref arena = memory.finest_at(log::unwrapped(address, element_size));
    return arena && log::is_wrapped_from(arena->record, address, element_size);
  };
  // A graph's own memory may be unknown to the driver until the graph is launched.
  if (std::ranges::any_of(log::kWrappedElementSizes, has_wrapped) &&
      !tools_.probe.has_open_capture() && is_unknown_to_all(address))
    return Standing::kWrong;
  const std::optional<ShadowMap::Buffer> freed = memory.buffers.freed_at(address);
  if (!freed) return Standing::kDoubtful;
  const bool is_behind_its_free =
      freed->record.kind == BufferKind::kPool && freed->freed_on == stream.identity();
  const bool is_gone = freed->record.kind == BufferKind::kDevice && is_unknown_to_all(address);
  return is_behind_its_free || is_gone ? Standing::kWrong : Standing::kDoubtful;
}

/// The map lacks a module's variables and the host's memory, and either may lie where a buffer was.
bool Placement::is_unknown_to_all(uint64_t address) const {
  auto type = CU_MEMORYTYPE_DEVICE;
  if (tools_.driver.pointer_attribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address) !=
      CUDA_ERROR_INVALID_VALUE)
    return false;
  const std::vector<HostRange> host = read_host_ranges();
  return !host.empty() && std::ranges::none_of(host, [&](const HostRange& range) {
    return address >= range.record.start && address < range.record.end;
  });
}

}  // namespace cudaguard
