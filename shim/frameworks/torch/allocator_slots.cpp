#include "shim/frameworks/torch/allocator_slots.hpp"

namespace cudaguard::torch {

// The allocator's class is hidden, but a sibling exports both its table and its functions. So the
// slot is read from this very build.
void** find_allocator_slot(const Library& library, void* allocator, const std::string& function) {
  constexpr size_t kTableHeader = 2;
  constexpr size_t kSlotsSearched = 40;
  const std::string sibling = "N5torch4cuda22CUDAPluggableAllocator22CUDAPluggableAllocator";
  void** table = library.symbol<void*>(("_ZTV" + sibling + 'E').c_str());
  void* wanted = library.symbol<void>(("_Z" + sibling + function).c_str());
  for (size_t slot = 0; allocator && table && wanted && slot < kSlotsSearched; ++slot) {
    if (table[kTableHeader + slot] == wanted) return *static_cast<void***>(allocator) + slot;
  }
  return nullptr;
}

}  // namespace cudaguard::torch
