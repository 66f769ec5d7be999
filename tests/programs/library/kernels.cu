// Built by the tests themselves, as a shared library and as a cubin, under a path that is not
// ASCII.
#include <cuda_runtime.h>

extern "C" __global__ void first(int* items) {
  items[0] = 1;  // @first_in_a_library
}

extern "C" __global__ void overrun(int* items) {
  items[8] = 2;  // @overrun_in_a_library
}

extern "C" __global__ void overrun_in_a_header(int* items) {
  atomicAdd(&items[8], 2);  // @atomic_in_a_library
}

struct Layout {
  int* items;
  const void* unused;
};

__global__ void by_layout(Layout layout, long at) { layout.items[at] = 1; }

extern "C" void run_overrun() {
  int* items = nullptr;
  cudaMalloc(&items, 32);
  overrun<<<1, 1>>>(items);
}

extern "C" void run_with_a_stale_word() {
  Layout layout{nullptr, &layout};
  cudaMalloc(&layout.items, 32);
  by_layout<<<1, 1>>>(layout, 1L << 34);
}
