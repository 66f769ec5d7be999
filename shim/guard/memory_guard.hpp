// What happens around allocations, frees and changes of access: the shadow map follows them.
#pragma once

#include <map>
#include <mutex>
#include <set>

#include "shim/guard/services.hpp"

namespace cudaguard {

/// Thread-safe.
class MemoryGuard {
 public:
  explicit MemoryGuard(Services& services) : services_(services) {}

  After guard_allocation(const CallSite& site, const Allocation& allocation);
  After guard_free(const CallSite& site, const Free& free);
  void physical_memory_changed(const PhysicalMemory& memory);
  void access_changed(const AccessChange& change);
  /// Frees what belongs to this module or graphics resource.
  void owner_ends(const void* owner);
  void context_ends(CUcontext context);

 private:
  void allocated(const CallSite& site, const Allocation& allocation);
  Turnstile::Turn take_turn(const CallSite& site, Context& context, const Free& free);
  /// Fills in the buffer's device and reach, and its size where only the driver knows that.
  void locate(const Allocation& allocation, log::BufferRecord& buffer);

  Services& services_;
  std::mutex mutex_;
  std::map<CUmemGenericAllocationHandle, int32_t> physical_devices_;
  std::map<const void*, std::set<uint64_t>> owned_;  ///< Addresses, by ShadowMap::Buffer::owner.
  /// The devices that any pool was opened to. Too many only ever spares a pointer suspicion.
  uint64_t pool_reach_ = 0;
};

}  // namespace cudaguard
