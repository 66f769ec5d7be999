#include "shim/state/kernels/range_check.hpp"

namespace cudaguard {

uint64_t View::span() const {
  uint64_t bytes = log::info(type).size;
  if (bytes == 0) return 0;
  for (const auto [size, stride] : dimensions) {
    if (size == 0) return 0;
    uint64_t reach = 0;
    if (__builtin_mul_overflow(size - 1, stride, &reach) ||
        __builtin_add_overflow(bytes, reach, &bytes)) {
      return ~uint64_t{0};
    }
  }
  return bytes;
}

}  // namespace cudaguard
