// After a late attach: puts the memory from before it into the shadow map.
#pragma once

#include <mutex>
#include <unordered_set>

#include "shim/guard/services.hpp"

namespace cudaguard {

/// Thread-safe. What is adopted has no stack and no redzone, and is never a leak.
class Adoption {
 public:
  /// Throws std::runtime_error if a context has died already.
  explicit Adoption(Services& services);

  /// PyTorch's allocator can list what it holds. Segments come before their tensors.
  void add_segment(uint64_t address, uint64_t size, int32_t device, bool is_expandable);
  void add_tensor(uint64_t address, uint64_t size, int32_t device);

  /// The driver cannot, so it is asked about each unknown address that a call has.
  void before(const CallSite& site, const Call& call);

 private:
  void meet_contexts();
  ShadowMap::Buffer old_buffer(uint64_t address, uint64_t size, int32_t device,
                               log::BufferKind kind);
  void meet(uint64_t address);
  bool is_new(std::unordered_set<uint64_t>& seen, uint64_t key);
  /// Returns the buffer's end, or zero if CUDA has none there.
  uint64_t ask_driver(uint64_t address);

  Services& services_;
  std::mutex mutex_;
  // Old memory can only go away, so each answer holds for good.
  std::unordered_set<uint64_t> asked_;
  std::unordered_set<uint64_t> swept_pages_;
};

}  // namespace cudaguard
