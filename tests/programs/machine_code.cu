// Kernels that exercise what only machine code has: registers that spill, predicated loads,
// convergence barriers, jump tables and calls. Most compute an index that leaves their buffer by a
// known distance, so a replay that gets anything wrong names another offset or none.
#include <cooperative_groups.h>
#include <cuda.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cassert>
#include <fstream>
#include <numeric>
#include <sstream>
#include <thread>
#include <vector>

#include "harness.hpp"

constexpr long kFar = 1L << 32;
constexpr int kCount = 64;

template <class T>
T* uploaded(const std::vector<T>& items) {
  T* copy = nullptr;
  OK(cudaMalloc(&copy, items.size() * sizeof(T)));
  OK(cudaMemcpy(copy, items.data(), items.size() * sizeof(T), cudaMemcpyHostToDevice));
  return copy;
}

/// 0, 1, 2 and so on.
int* counting() {
  std::vector<int> items(kCount);
  std::iota(items.begin(), items.end(), 0);
  return uploaded(items);
}

/// Too large for a snapshot, and ones that no kernel has an argument for.
float** unknown_floats() {
  float* items = nullptr;
  OK(cudaMalloc(&items, 8 << 20));
  OK(cudaMemset(items, 0, 8 << 20));
  return uploaded(std::vector{items + (1 << 20)});
}

/// The last thread writes `value` elements past a far place.
__device__ void show(int* out, int value) {
  if (threadIdx.x == blockDim.x - 1) out[kFar + value] = 1;  // @show
}

#define SHOWING(name, value)                                                            \
  __global__ void name##_kernel(int* out, const int* in, float** unknown);              \
  SCENARIO(name) {                                                                      \
    std::printf("%ld\n", 4 * (kFar + (value)));                                         \
    name##_kernel<<<1, kCount, 4 * kCount>>>(counting(), counting(), unknown_floats()); \
    cudaDeviceSynchronize();                                                            \
  }                                                                                     \
  __global__ void name##_kernel(int* out, const int* in, float** unknown)

SHOWING(shows_shuffles, 1520 + 61 + 63 + 58) {
  const int own = in[threadIdx.x];
  int total = own;
  for (int step = 16; step > 0; step /= 2) total += __shfl_xor_sync(~0U, total, step);
  show(out, total + __shfl_up_sync(~0U, own, 2) + __shfl_down_sync(~0U, own, 1) +
                __shfl_sync(~0U, own, 2, 8));
}

SHOWING(shows_votes, 11 + 100 + 0 + 8000) {
  const int own = in[threadIdx.x];
  show(out, __popc(__ballot_sync(~0U, own % 3 == 0)) + 100 * __any_sync(~0U, own == 40) +
                10000 * __all_sync(~0U, own > 32) + 1000 * __popc(__match_any_sync(~0U, own % 4)));
}

SHOWING(shows_votes_of_tiles, 0xaa) {
  const auto tile = cooperative_groups::tiled_partition<8>(cooperative_groups::this_thread_block());
  const unsigned members = 0xffU << (threadIdx.x & 24);
  const int odd = in[threadIdx.x] & 1;
  show(out, tile.ballot(odd) + __popc(__ballot_sync(members, odd)) - 4);
}

__device__ __noinline__ int triangle(int n) {
  return n == 0 ? 0 : n + triangle(n - 1) + triangle(n / 64);
}

SHOWING(shows_lanes_that_meet_again, 21 + 15) {
  const int own = in[threadIdx.x];
  int value = 0;
  if (own % 2 == 0) value = triangle(own % 8);
  for (int i = 0; i < own % 8; ++i) {
    if (in[i] == 5 && own % 2 == 1) break;
    value += own % 2 * 3;
  }
  show(out, value + __shfl_up_sync(~0U, value, 1));
}

SHOWING(shows_barriers_that_count, 22 + 100 + 0) {
  const int own = in[threadIdx.x];
  const int count = __syncthreads_count(own % 3 == 0);
  const int any = __syncthreads_or(own == 3);
  show(out, count + 100 * any + 1000 * __syncthreads_and(own > 0));
}

SHOWING(shows_shared_memory, 2016 + 63 - 5 + 3) {
  __shared__ int total;
  __shared__ unsigned long long greatest;
  __shared__ signed char small[kCount];
  extern __shared__ int mirrored[];
  total = 0;
  greatest = 0;
  __syncthreads();
  atomicAdd(&total, in[threadIdx.x]);
  atomicMax(&greatest, in[threadIdx.x]);
  small[threadIdx.x] = -in[threadIdx.x];
  mirrored[kCount - 1 - threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  show(out, total + greatest + small[5] + mirrored[60]);
}

__device__ __noinline__ int second_of(const int* items) { return items[1]; }

SHOWING(shows_generic_addresses, 1 + 20 + 300) {
  __shared__ int shared[2];
  const int local[] = {in[0], 300 * in[1]};
  shared[1] = 20 * in[1];
  __syncthreads();
  show(out, second_of(in) + second_of(shared) + second_of(local));
}

SHOWING(shows_small_floats, 94 + 189) {
  const float own = in[threadIdx.x];
  const __half2 pair =
      __hfma2(__floats2half2_rn(1, own), __floats2half2_rn(7, 1.5F), __floats2half2_rn(0, 0.25F));
  show(out, int(__high2float(pair)) + int(__bfloat162float(__float2bfloat16(3 * own))));
}

SHOWING(shows_a_way_around_unknown_data, 63) {
  float value = (*unknown)[threadIdx.x];
  while (value > 1) value = sinf(value) / (*unknown)[int(value)];
  if (value < 0) std::printf("%f\n", value);
  assert(value != 7);
  show(out, threadIdx.x);
}

SHOWING(shows_a_pointer_that_was_spilled, 63) {
  int* volatile held[4];
  for (int i = 0; i < 4; ++i) held[i] = out + kFar * i;
  show(held[in[1]] - kFar, in[threadIdx.x]);
}

// ---- Values

template <class Index>
__global__ void gather(float* out, const float* table, const Index* indices) {
  out[threadIdx.x] = table[indices[threadIdx.x] * (1L << 26)];
}

template <class Index>
void gather_by(Index bad) {
  std::vector<Index> indices(kCount);
  indices[9] = bad;
  const std::vector<float> floats(kCount);
  gather<<<1, kCount>>>(uploaded(floats), uploaded(floats), uploaded(indices));
  cudaDeviceSynchronize();
}

SCENARIO(value_of_8_bits) { gather_by<signed char>(-100); }
SCENARIO(value_of_16_bits) { gather_by<short>(-100); }
SCENARIO(value_of_32_bits) { gather_by<int>(-100); }
SCENARIO(value_of_64_bits) { gather_by<long>(-100); }

SCENARIO(value_in_a_thread) {
  std::thread([] { gather_by<long>(-100); }).join();
}

SCENARIO(fault_in_a_graph) {
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  int* out = counting();
  void* kernel = reinterpret_cast<void*>(+shows_a_way_around_unknown_data_kernel);
  float** unknown = unknown_floats();
  void* arguments[] = {&out, &out, &unknown};
  OK(cudaStreamCreate(&stream));
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  OK(cudaLaunchKernel(kernel, 1, kCount, arguments, 0, stream));
  OK(cudaStreamEndCapture(stream, &graph));
  OK(cudaGraphInstantiate(&executable, graph));
  OK(cudaGraphLaunch(executable, stream));
  cudaDeviceSynchronize();
}

struct alignas(64) Aligned {
  long distance;
};

__global__ void with_aligned(Aligned aligned, int* out) { out[aligned.distance] = 1; }

SCENARIO(parameter_aligned_to_64_bytes) {
  with_aligned<<<1, 1>>>({kFar}, counting());
  cudaDeviceSynchronize();
}

__global__ void in_front(int* items, int at) {
  int local[400];
  for (int i = 0; i < 400; ++i) local[i] = items[i % kCount] + i;
  items[0] = local[at];
}

SCENARIO(just_before_a_local_array) {
  in_front<<<1, 1>>>(counting(), -1);
  cudaDeviceSynchronize();
}

__global__ void add_pairs(float* out, const int2* pairs) {
  const int2 pair = pairs[threadIdx.x];
  out[long{pair.x} * pair.y] = 1;
}

SCENARIO(two_elements_of_one_load) {
  add_pairs<<<1, 1>>>(uploaded(std::vector<float>(1)),
                      uploaded(std::vector{int2{1 << 20, 1 << 12}}));
  cudaDeviceSynchronize();
}

__global__ void check_labels(const long* labels, long classes) {
  const long label = labels[threadIdx.x];
  assert(label >= 0 && label < classes);  // @label_check
}

SCENARIO(assertion) {
  std::vector<long> labels(kCount);
  labels[41] = 10;
  check_labels<<<1, kCount>>>(uploaded(labels), 10);
  cudaDeviceSynchronize();
}

// ---- Correct kernels

__global__ void by_distance(int* near, int* far) { near[(far - near) + threadIdx.x] = 1; }

__global__ void last_three(float* out, int at) {
  extern __shared__ __align__(16) float staged[];
  if (threadIdx.x < 7) staged[threadIdx.x] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = staged[4] + staged[5] + staged[6];
}

__global__ void add_to_last(__half* halves, unsigned short* shorts) {
  extern __shared__ __half lone[];
  lone[0] = 0;
  atomicAdd(lone, __half(1));
  atomicAdd(halves + 2, lone[0]);
  atomicCAS(shorts + 2, 0, 1);
}

SCENARIO(clean_small_atomics) {
  add_to_last<<<1, 1, 2>>>(uploaded(std::vector<__half>(3)),
                           uploaded(std::vector<unsigned short>(3)));
  finish();
}

SCENARIO(clean) {
  by_distance<<<1, kCount>>>(counting(), counting());
  last_three<<<1, kCount, 7 * sizeof(float)>>>(uploaded(std::vector<float>(kCount)), 4);
  finish();
}

// ---- Where the code comes from

extern "C" __global__ void far_write(int* out) { show(out, 0); }

/// As a JIT compiler's output, the cubin is in no file once it has been loaded.
SCENARIO(cubin_in_memory) {
  int* out = counting();
  std::ostringstream cubin;
  cubin << std::ifstream(std::getenv("CUBIN")).rdbuf();
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  OK(cuModuleLoadData(&module, cubin.str().data()));
  OK(cuModuleGetFunction(&kernel, module, "far_write"));
  void* arguments[] = {&out};
  cuLaunchKernel(kernel, 1, 1, 1, kCount, 1, 1, 0, nullptr, arguments, nullptr);
  cudaDeviceSynchronize();
}

/// Named as a function of a library of NVIDIA's that is linked statically.
extern "C" __attribute__((noinline)) void cudnnPretend(int* out) { far_write<<<1, kCount>>>(out); }

SCENARIO(kernel_of_a_closed_library) {
  cudnnPretend(counting());
  cudaDeviceSynchronize();
}

int main(int argc, char** argv) { return run_scenario(argc, argv); }
