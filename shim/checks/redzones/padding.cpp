#include "shim/checks/redzones/padding.hpp"

#include <utility>

#include "common/device_layout.hpp"

namespace cudaguard {
namespace {

using log::BufferKind;

constexpr uint64_t kLargestHeldBack = (1U << 20) - 1;
/// Padding takes at most this part of a device's memory.
constexpr uint64_t kShareOfMemory = 64;

/// Host memory that CUDA has never heard of.
uint64_t foreign_address() {
  static char byte = 0;
  return reinterpret_cast<uint64_t>(&byte);
}

}  // namespace

void Padding::pad(const CallSite& site, const Allocation& allocation) const {
  const bool is_plain =
      (allocation.kind == BufferKind::kDevice || allocation.kind == BufferKind::kPool) &&
      !allocation.size_factor && !allocation.from_any_device;
  if (!site.intervention || !services_.options.redzones || !services_.options.queries ||
      !is_plain || services_.recorder.open_captures > 0)
    return;
  const uint64_t padded = size_with_redzone(allocation.size);
  if (padded == allocation.size) return;
  const uint64_t cost = cost_of_padding(allocation.size, padded);
  const uint64_t memory = services_.contexts.of(site.context, allocation.stream)->device_memory;
  if (cost > 0 && memory > 0 &&
      services_.recorder.buffers().padding_cost() + cost > memory / kShareOfMemory)
    return services_.recorder.count(log::Gap::kUnpadded);
  site.intervention->size = padded;
}

bool Padding::make_room(const CallSite& site, uint64_t size) {
  if (!site.intervention) return false;
  site.intervention->again =
      release_down_to(0) || std::exchange(site.intervention->size, std::nullopt);
  if (site.intervention->again) return true;
  const uint64_t cost = services_.recorder.buffers().padding_cost();
  size_t unused = 0;
  size_t total = 0;
  if (cost > 0 && services_.driver.memory_info(&unused, &total) == CUDA_SUCCESS &&
      size <= unused + cost)
    services_.recorder.warn(kPaddingHint);
  return false;
}

// The sync stands for the wait in a real free. It is made only where no launch can hold it up.
bool Padding::is_safe_to_wait(const CallSite& site) const {
  const std::shared_ptr<Context> own = services_.contexts.of(site.context);
  return services_.recorder.open_captures == 0 &&
         std::ranges::all_of(services_.contexts.all(), [&](const auto& context) {
           return !context->dead && context->is_idle() &&
                  (context == own || context->copies.streams().empty());
         });
}

bool Padding::hold_back(const CallSite& site, const ShadowMap::Buffer& freed) {
  const Options& options = services_.options;
  if (!site.intervention || !options.redzones || options.quarantine_mb == 0 ||
      freed.record.kind != BufferKind::kDevice || freed.record.size > kLargestHeldBack ||
      freed.is_exported || freed.context != site.context) {
    return false;
  }
  const Driver& driver = services_.driver;
  const auto poison = [&] {
    if (services_.recorder.open_captures > 0) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    CUresult result = driver.synchronize_context();
    if (result == CUDA_SUCCESS)
      result =
          driver.fill(freed.record.address, kZonePattern, freed.padded_size(), CU_STREAM_LEGACY);
    return result == CUDA_SUCCESS ? driver.synchronize_context() : result;
  };
  if (!driver.fill.function || !is_safe_to_wait(site) ||
      services_.probe.beside_captures(CU_STREAM_LEGACY, poison) != CUDA_SUCCESS) {
    if (!services_.incidents.had_device_error())
      services_.recorder.count(log::Gap::kNotQuarantined);
    return false;
  }

  ShadowMap::Buffer held = freed;
  held.zone = std::make_shared<Zone>(freed.record.address, freed.padded_size());
  held.zone->whole_at = services_.recorder.zone_epoch.load();
  held.uses.reset();
  services_.recorder.quarantine().add(held);
  site.intervention->result = CUDA_SUCCESS;
  release_down_to(uint64_t{options.quarantine_mb} << 20);
  return true;
}

bool Padding::release(const ShadowMap::Buffer& buffer) {
  services_.recorder.keep_off(buffer.record.address, buffer.padded_size());
  const auto context =
      services_.contexts.known(static_cast<CUcontext>(const_cast<void*>(buffer.context)));
  // Another thread may have begun a capture since it was decided.
  const auto free = [&] {
    if (services_.recorder.open_captures > 0) return CUDA_ERROR_NOT_READY;
    return services_.driver.free(buffer.record.address);
  };
  // A context that has ended has taken the buffer with it.
  if (!context || services_.probe.in_context(*context, free) != CUDA_ERROR_NOT_READY) return true;
  ShadowMap::Buffer kept = buffer;
  kept.zone = std::make_shared<Zone>(buffer.zone->address, buffer.zone->size);
  services_.recorder.quarantine().add(kept);
  return false;
}

bool Padding::release_down_to(uint64_t budget) {
  bool any = false;
  // A free would spoil a capture.
  while (services_.recorder.open_captures == 0) {
    const auto oldest = services_.recorder.quarantine().take_oldest(budget);
    if (!oldest || !release(*oldest)) break;
    any = true;
  }
  return any;
}

void Padding::uncover(uint64_t address) {
  const uint64_t page = address / kDevicePage * kDevicePage;
  const auto neighbour = services_.recorder.buffers().live_before(page + kDevicePage);
  if ((neighbour && neighbour->record.end() > page) || services_.recorder.open_captures > 0) return;
  for (const ShadowMap::Buffer& buffer : services_.recorder.quarantine().take(page, kDevicePage))
    release(buffer);
}

bool Padding::is_hidden(uint64_t address) const {
  return is_hidden(log::Extent{.address = address, .width = 1});
}

bool Padding::is_hidden(const log::Extent& extent) const {
  const auto buffer =
      extent.span() == 0 ? nullptr : services_.recorder.allocation_at(extent.address);
  if (!buffer || buffer->record.kind != BufferKind::kDevice) return false;
  const log::BufferRecord& record = buffer->record;
  return record.freed != 0 ||
         (buffer->padding > 0 &&
          (extent.address >= record.end() || extent.span() > record.end() - extent.address));
}

After Padding::guard_query(const CallSite& site, const RangeQuery& query) const {
  if (site.intervention && is_hidden(query.address)) site.intervention->address = foreign_address();
  const auto buffer = services_.recorder.buffers().live_at(query.address);
  if (!buffer || buffer->padding == 0 || !query.size_result) return {};
  return [size = query.size_result, buffer](CUresult result) {
    if (result == CUDA_SUCCESS && *size == buffer->padded_size()) *size = buffer->record.size;
    return result;
  };
}

}  // namespace cudaguard
