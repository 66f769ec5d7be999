#include "shim/guard/tensor_map_guard.hpp"

namespace cudaguard {
namespace {

static_assert(sizeof(CUtensorMap) == log::kTensorMapSize);

/// In global memory, in the order of CUtensorMapDataType. Older headers lack the last three.
constexpr auto kElementBits =
    std::to_array<uint8_t>({8, 16, 32, 32, 64, 64, 16, 32, 64, 16, 32, 32, 32, 4, 4, 6});

log::TensorMapRecord extents_of(const TensorMapEncoding& call) {
  log::TensorMapRecord record{};
  record.dimensions = std::min<size_t>(call.rank, record.sizes.size());
  record.element_bits = call.type < kElementBits.size() ? kElementBits[call.type] : 0;
  record.is_interleaved = call.is_interleaved ? 1 : 0;
  std::copy_n(call.sizes, record.dimensions, record.sizes.begin());
  std::copy_n(call.strides, record.rank() - 1, record.strides.begin());
  return record;
}

}  // namespace

After guard_tensor_map(Services& services, const CallSite& site, const TensorMapEncoding& call) {
  TensorMaps& maps = services.memory.tensor_maps;
  const std::optional<TensorMap> before =
      call.replaces_address && call.map ? maps.find(call.map) : std::nullopt;
  return [&services, &maps, site, call, before](CUresult result) {
    if (result == CUDA_SUCCESS && (before || !call.replaces_address)) {
      log::TensorMapRecord record = before ? before->record : extents_of(call);
      record.address = call.address;
      record.encoded = services.recorder.next_sequence();
      record.encoded_at = services.recorder.stacks().capture();
      maps.add(call.map, {record, services.recorder.dictionary().hold(record.encoded_at)});
    }
    return services.notice(result, site);
  };
}

}  // namespace cudaguard
