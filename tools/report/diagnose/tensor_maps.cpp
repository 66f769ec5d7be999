#include "tools/report/diagnose/tensor_maps.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "common/device_layout.hpp"
#include "tools/report/diagnose/wording.hpp"

namespace cudaguard::report {
namespace {

/// A tensor may lie across several of these.
bool may_be_one_of_several(const log::BufferRecord& buffer) {
  using enum log::BufferKind;
  return buffer.kind == kMapped || buffer.kind == kImported || buffer.kind == kRegistered;
}

void measure_excess(const Evidence& evidence, Evidence::Moment launch,
                    const log::BufferRecord& buffer, TensorMap& map) {
  const uint64_t last = map.record.last_byte();
  if (buffer.contains(last)) return;
  const log::BufferRecord* there = evidence.live_at(last, launch);
  if (there && there->kind == buffer.kind && may_be_one_of_several(buffer)) return;
  map.excess = last - buffer.end() + 1;
  const auto holds_all = [&](const log::BufferRecord& one) {
    return one.freed == 0 && one.contains(buffer.address) && one.contains(last);
  };
  map.excess_can_fault = last / kDevicePage != (buffer.end() - 1) / kDevicePage &&
                         std::ranges::none_of(evidence.incident.buffers, holds_all);
}

}  // namespace

void add_tensor_maps(const Evidence& evidence, const log::OperationRecord& launch, uint64_t offset,
                     Argument& argument) {
  for (const log::TensorMapRecord& record : evidence.incident.tensor_maps) {
    if (record.operation != launch.sequence || record.node != launch.node ||
        record.offset < offset || record.offset - offset + log::kTensorMapSize > argument.size)
      continue;
    Pointer pointer{.address = record.address, .offset = record.offset - offset, .declared = true};
    std::erase_if(argument.pointers, [&](const Pointer& guessed) {
      return guessed.offset - pointer.offset < log::kTensorMapSize;
    });
    evidence.classify(pointer, launch);
    TensorMap& map =
        pointer.tensor_map.emplace(TensorMap{record, evidence.stack(record.encoded_at)});
    if (pointer.target == Target::kLive)
      measure_excess(evidence, launch, *pointer.buffer->record, map);
    const auto behind =
        std::ranges::upper_bound(argument.pointers, pointer.offset, {}, &Pointer::offset);
    argument.pointers.insert(behind, std::move(pointer));
    if (argument.size == log::kTensorMapSize) argument.layout_known = true;
  }
}

std::string extents_in_words(const log::TensorMapRecord& map) {
  std::vector<std::string> sizes;
  for (size_t i = map.rank(); i-- > 0;) sizes.push_back(grouped(map.sizes[i]));
  const std::string each = map.element_bits == 0 ? ""
                           : map.element_bits % 8 != 0
                               ? " of " + counted(map.element_bits, "bit")
                               : " of " + counted(map.element_bits / 8, "byte");
  return fmt::format("{} elements{}", fmt::join(sizes, " x "), each);
}

std::string excess_in_words(const Pointer& pointer) {
  const TensorMap& map = *pointer.tensor_map;
  const bool is_older = map.record.encoded < pointer.buffer->record->allocated;
  return fmt::format("is a tensor map of {}{}, which reaches {} past the end of {}",
                     extents_in_words(map.record),
                     is_older ? " that was encoded for an earlier buffer at its address" : "",
                     counted(map.excess, "byte"), named(*pointer.buffer));
}

}  // namespace cudaguard::report
