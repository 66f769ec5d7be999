#include "shim/frameworks/torch/private_pools.hpp"

#include <algorithm>
#include <map>
#include "shim/base/gate.hpp"
#include "shim/base/import_patch.hpp"
#include "shim/base/locks.hpp"
#include "shim/base/thread_id.hpp"
#include "shim/frameworks/torch/allocator_slots.hpp"

namespace cudaguard::torch {
namespace {

/// Passed as c10::MempoolId_t is.
using PoolId = std::pair<uint64_t, uint64_t>;
/// `filter` is a std::function, which is passed by its address.
using Begin = void(void* allocator, int8_t device, PoolId pool, void* filter);
using End = void(void* allocator, int8_t device, PoolId pool);

Begin* own_begin = nullptr;
End* own_end = nullptr;

struct OpenPools {
  FastMutex mutex;
  std::map<std::pair<int8_t, PoolId>, uint32_t> threads;
  std::atomic<bool> is_empty{true};
};

OpenPools& open_pools() {
  static OpenPools& pools = *new OpenPools;
  return pools;
}

// PyTorch's exceptions pass through the hooks, so whatever catches or destroys is kept out of them.
[[gnu::noinline]] void note(int8_t device, PoolId pool, bool is_open) noexcept {
  through_gate([&] {
    OpenPools& pools = open_pools();
    const std::lock_guard lock(pools.mutex);
    pools.threads.erase({device, pool});
    if (is_open) pools.threads[{device, pool}] = thread_id();
    pools.is_empty = pools.threads.empty();
  });
}

void begin_pool(void* allocator, int8_t device, PoolId pool, void* filter) {
  own_begin(allocator, device, pool, filter);
  note(device, pool, true);
}

void end_pool(void* allocator, int8_t device, PoolId pool) {
  note(device, pool, false);
  own_end(allocator, device, pool);
}

}  // namespace

bool hook_private_pools(const Library& library, void* allocator) {
  void** begin = find_allocator_slot(
      library, allocator, "19beginAllocateToPoolEaSt4pairIyyESt8functionIFbP11CUstream_stEE");
  void** end = find_allocator_slot(library, allocator, "17endAllocateToPoolEaSt4pairIyyE");
  if (!begin || !end) return false;
  own_begin = reinterpret_cast<Begin*>(*begin);
  own_end = reinterpret_cast<End*>(*end);
  return patch_pointer(end, reinterpret_cast<void*>(&end_pool)) &&
         patch_pointer(begin, reinterpret_cast<void*>(&begin_pool));
}

bool allocates_to_private_pool() {
  OpenPools& pools = open_pools();
  if (pools.is_empty) return false;
  const std::lock_guard lock(pools.mutex);
  return std::ranges::any_of(pools.threads,
                             [](const auto& one) { return one.second == thread_id(); });
}

}  // namespace cudaguard::torch
