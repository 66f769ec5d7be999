// Defects that invite a wrong or understated verdict. A comment of the form @name marks a line.
#include <cuda.h>

#include <vector>

#include "harness.hpp"

constexpr long kFar = 1L << 34;
constexpr size_t kPage = 2 << 20;

template <class T = int>
T* on_device(size_t count) {
  T* items = nullptr;
  OK(cudaMalloc(&items, count * sizeof(T)));
  return items;
}

template <class T>
T* uploaded(const T& item) {
  T* copy = on_device<T>(1);  // @uploaded
  OK(cudaMemcpy(copy, &item, sizeof item, cudaMemcpyHostToDevice));
  return copy;
}

/// With MISLEADING_GRAPH set, the launch is captured and replayed.
template <class Launch>
void submit(Launch launch) {
  if (!std::getenv("MISLEADING_GRAPH")) return launch(nullptr);
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  OK(cudaStreamCreate(&stream));
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  launch(stream);
  OK(cudaStreamEndCapture(stream, &graph));
  OK(cudaGraphInstantiate(&executable, graph));
  cudaGraphLaunch(executable, stream);
}

// Arguments without types.

/// The driver's API passes no types, and this kernel's name holds none.
void launch_untyped(uint64_t out, uint64_t at, uint64_t unused) {
  constexpr const char* kCode = R"(
.version 7.0
.target sm_70
.address_size 64
.visible .entry put(.param .u64 out, .param .u64 at, .param .u64 unused) {
  .reg .b64 %rd<3>;
  ld.param.u64 %rd0, [out];
  ld.param.u64 %rd1, [at];
  add.u64 %rd2, %rd0, %rd1;
  st.global.u8 [%rd2], 1;
  ret;
})";
  OK(cudaFree(nullptr));
  CUmodule module;
  CUfunction kernel;
  OK(cuModuleLoadData(&module, kCode));
  OK(cuModuleGetFunction(&kernel, module, "put"));
  void* arguments[] = {&out, &at, &unused};
  submit([&](cudaStream_t stream) {
    cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr);
  });
}

uint64_t address_of(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

SCENARIO(far_beside_an_untyped_zero) { launch_untyped(address_of(on_device(10)), kFar, 0); }
SCENARIO(untyped_null) { launch_untyped(0, 4, 1); }
SCENARIO(untyped_wild_pointer) { launch_untyped(0x6bad00000000, 4, 1); }
SCENARIO(far_in_an_untyped_arena) {
  launch_untyped(address_of(on_device<char>(3L << 30)), kFar, 1);
}

__global__ void put_at(char* out, long at) { out[at] = 1; }

SCENARIO(far_in_a_piece_of_an_arena) { put_at<<<1, 1>>>(on_device<char>(3L << 30) + 4096, kFar); }

SCENARIO(workspace_freed_again_after_the_capture) {
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  char* workspace = nullptr;
  OK(cudaMalloc(&workspace, 4 * kPage));  // @captured_workspace
  OK(cudaStreamCreate(&stream));
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  put_at<<<1, 1, 0, stream>>>(workspace, 0);
  OK(cudaStreamEndCapture(stream, &graph));
  OK(cudaGraphInstantiate(&executable, graph));
  OK(cudaFree(workspace));
  OK(cudaFree(on_device<char>(4 * kPage)));
  cudaGraphLaunch(executable, stream);
}

// Pointers in device memory.

struct Matrix {
  long rows;
  float* data;
};

__global__ void clear(const Matrix* matrix) {
  matrix->data[threadIdx.x] = 0;  // @clear
}

SCENARIO(host_pointer_in_a_descriptor) {
  std::vector<float> values(32);
  clear<<<1, 32>>>(uploaded(Matrix{32, values.data()}));
}

SCENARIO(freed_pointer_in_a_descriptor) {
  float* values = on_device<float>(kPage);
  const Matrix* matrix = uploaded(Matrix{32, values});
  OK(cudaFree(values));
  clear<<<1, 32>>>(matrix);
}

SCENARIO(null_pointer_in_a_descriptor) { clear<<<1, 32>>>(uploaded(Matrix{32, nullptr})); }

// Mapped memory.

/// Adjacent mappings of a page each, with unmapped addresses on both sides.
char* mapped(size_t pages) {
  OK(cudaFree(nullptr));
  CUmemAllocationProp where{};
  where.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  where.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  const CUmemAccessDesc access{where.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUdeviceptr reserved;
  OK(cuMemAddressReserve(&reserved, 64 * kPage, 0, 0, 0));
  for (size_t page = 1; page <= pages; ++page) {
    CUmemGenericAllocationHandle memory;
    OK(cuMemCreate(&memory, kPage, &where, 0));
    OK(cuMemMap(reserved + page * kPage, kPage, 0, memory, 0));
  }
  OK(cuMemSetAccess(reserved + kPage, pages * kPage, &access, 1));
  return reinterpret_cast<char*>(reserved + kPage);
}

void put(char* out, long at) {
  submit([&](cudaStream_t stream) { put_at<<<1, 1, 0, stream>>>(out, at); });
}

SCENARIO(behind_a_mapping) { put(mapped(1) + 4096, kPage - 4096); }
SCENARIO(behind_the_last_of_three_mappings) { put(mapped(3), 3 * kPage + 8); }
SCENARIO(before_a_mapping) { put(mapped(2) + kPage, -static_cast<long>(kPage) - 1); }
SCENARIO(at_the_end_of_a_mapping) { put(mapped(1) + kPage, 0); }
SCENARIO(across_two_mappings) { put(mapped(2), kPage + 8); }

// The extent of an overrun.

__global__ void fill(int* out, long first, int stride) {
  out[first + (blockIdx.x * blockDim.x + threadIdx.x) * stride] = 1;  // @fill
}

int* with_a_neighbour() {
  int* out = on_device(1024);
  on_device(2048);  // @neighbour
  return out;
}

SCENARIO(a_row_too_many) { fill<<<16, 128>>>(with_a_neighbour(), 0, 1); }
SCENARIO(a_row_too_many_from_the_middle) { fill<<<12, 128>>>(with_a_neighbour() + 512, 0, 1); }
SCENARIO(a_few_too_many) { fill<<<1, 8>>>(with_a_neighbour(), 1020, 1); }
SCENARIO(a_column_too_long) { fill<<<1, 8>>>(with_a_neighbour(), 0, 256); }

__global__ void both_ends(int* out, int size) {
  out[-512] = 1;
  out[size] = 1;  // @behind
}

SCENARIO(beyond_both_ends) {
  on_device(1024);
  int* out = on_device(10);
  both_ends<<<1, 1>>>(out, 10);
}

__global__ void stray_and_own(int* first, long far, int* second, int size) {
  first[far] = 1;
  __threadfence();
  second[size] = 2;  // @own
}

SCENARIO(two_overruns_into_one_redzone) {
  int* first = on_device(10);
  int* second = on_device(20);
  stray_and_own<<<1, 1>>>(first, second - first + 20, second, 20);
}

// Memory on the chip.

__global__ void top(float* out, int count, int pick) {
  float best[8];
  for (int i = 0; i < count; ++i) best[i] = i;  // @best
  *out = best[pick];
}

__device__ __noinline__ void count_up(float* items, int count) {
  for (int i = 0; i < count; ++i) items[i] = i;  // @count_up
}

__global__ void top_by_a_call(float* out, int count, int pick) {
  float best[8];
  count_up(best, count);
  *out = best[pick];
}

__global__ void stage(int* out) {
  __shared__ int staged[3];
  staged[threadIdx.x] = 1;
  __syncthreads();
  *out = staged[0];
}

SCENARIO(within_a_local_array) { top_by_a_call<<<1, 1>>>(on_device<float>(1), 8, 7); }
SCENARIO(behind_a_local_array) { top<<<1, 1>>>(on_device<float>(1), 12, 3); }
SCENARIO(behind_a_callers_local_array) { top_by_a_call<<<1, 1>>>(on_device<float>(1), 12, 3); }
SCENARIO(behind_a_small_shared_array) { stage<<<1, 4>>>(on_device(1)); }

int main(int argc, char** argv) {
  run_scenario(argc, argv);
  return argc > 1 && cudaDeviceSynchronize() != cudaSuccess;
}
