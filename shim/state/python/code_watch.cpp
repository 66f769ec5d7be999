#include "shim/state/python/code_watch.hpp"

#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>

namespace cudaguard::python {
namespace {

using Destructor = void (*)(void* object);

/// The start of PyTypeObject, which has not changed since Python 3.0.
struct Type {
  std::array<uint64_t, 3> head;
  const char* name;
  std::array<int64_t, 2> sizes;
  Destructor destroy;
};

constexpr size_t kFilterWords = 2048;

Destructor own_destructor = nullptr;
/// Programs make and free code that never launches anything, which must not empty the cache.
std::array<std::atomic<uint64_t>, kFilterWords> filter;
std::atomic<bool> was_freed{false};

std::pair<std::atomic<uint64_t>&, uint64_t> place_of(const void* code) {
  const uint64_t hash = reinterpret_cast<uint64_t>(code) * 0x9e3779b97f4a7c15U >> 40;
  return {filter[hash / 64 % kFilterWords], uint64_t{1} << hash % 64};
}

void destroy_code(void* code) {
  const auto [word, bit] = place_of(code);
  if ((word & bit) != 0) was_freed = true;
  own_destructor(code);
}

}  // namespace

bool watch_code_objects(const Interpreter& interpreter) {
  Type& type = *static_cast<Type*>(const_cast<void*>(interpreter.code_type));
  if (std::strcmp(type.name, "code") != 0 || !type.destroy) return false;
  own_destructor = type.destroy;
  std::atomic_ref(type.destroy).store(&destroy_code);
  return true;
}

void remember_code(const void* code) {
  const auto [word, bit] = place_of(code);
  word |= bit;
}

bool any_code_was_freed() {
  if (!was_freed.load(std::memory_order_acquire)) return false;
  for (std::atomic<uint64_t>& word : filter) word.store(0, std::memory_order_relaxed);
  was_freed = false;
  return true;
}

}  // namespace cudaguard::python
