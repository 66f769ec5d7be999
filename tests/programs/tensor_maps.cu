// Kernels of sm_90 that get their tensors as tensor maps. The simulated device cannot run them, so
// the tests have it skip them. A comment of the form @name marks a line.
#include <cuda.h>

#include <thread>

#include "tiles.cuh"

constexpr uint64_t kColumns = 64;
constexpr uint64_t kRows = 100;
constexpr uint64_t kManyRows = 1 << 30;
constexpr uint32_t kSteps[] = {1, 1, 1};

CUtensorMap map_of(half* items, uint64_t rows) {
  const cuuint64_t sizes[] = {kColumns, rows};
  const cuuint64_t stride = kColumns * sizeof(half);
  const uint32_t box[] = {kColumns, 64};
  static CUtensorMap map;  // GCC does not always align a returned temporary, as the driver demands.
  OK(cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2, items, sizes, &stride, box,
                            kSteps, {}, {}, {}, {}));  // @encode
  return map;
}

struct Problem {
  float* out;
  long at;
  CUtensorMap input;
};

/// One warp loads a tile, and a group of four multiplies it by itself.
__device__ void square_tile(const CUtensorMap* map, int row, float* out) {
  alignas(128) __shared__ half tile[64 * kColumns];
  __shared__ Mbarrier full;
  if (threadIdx.x == 0) full.init(1);
  asm volatile("fence.mbarrier_init.release.cluster; prefetch.tensormap [%0];" ::"l"(map));
  __syncthreads();
  if (threadIdx.x >= 128) {
    if (!is_elected()) return;
    full.arrive_and_expect(sizeof tile);
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%2, %3}], [%4];"
        :
        : "r"(SHARED(tile)), "l"(map), "r"(0), "r"(row), "r"(SHARED(&full))
        : "memory");
    return;
  }
  full.wait(0);
  const uint64_t descriptor = SHARED(tile) >> 4 | 8 << 16 | 16L << 32;
  float sum[4] = {};
  asm volatile(
      "wgmma.fence.sync.aligned;"
      "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0,%1,%2,%3}, %4, %4, 1, 1, 1, 0, 0;"
      "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "l"(descriptor)
      : "memory");
  out[threadIdx.x] = sum[0] + sum[1] + sum[2] + sum[3];  // @epilogue
}

__global__ void square(const __grid_constant__ CUtensorMap map, int row, float* out) {
  square_tile(&map, row, out);
}
__global__ void square_problem(int row, const __grid_constant__ Problem problem) {
  square_tile(&problem.input, row, problem.out + problem.at);
}

void square_last_rows(const CUtensorMap& map, uint64_t rows) {
  square<<<1, 160>>>(map, rows - 1, zeroed<float>(128));
}

half* matrix() {
  return zeroed<half>(kRows * kColumns);  // @matrix
}

SCENARIO(correct) {
  square_last_rows(map_of(matrix(), kRows), kRows);
  finish();
}

SCENARIO(too_many_rows) {
  square_last_rows(map_of(matrix(), kManyRows), kManyRows);
  cudaDeviceSynchronize();
}

SCENARIO(one_row_too_many) {
  square_last_rows(map_of(matrix(), kRows + 1), kRows + 1);
  cudaDeviceSynchronize();
}

SCENARIO(encoded_by_another_thread_for_a_struct) {
  Problem problem{zeroed<float>(128)};
  std::thread([&] { problem.input = map_of(matrix(), kManyRows); }).join();
  square_problem<<<1, 160>>>(kManyRows - 1, problem);
  cudaDeviceSynchronize();
}

/// Triton clears this bit. It is flipped here, since it may be clear already.
SCENARIO(patched) {
  CUtensorMap map = map_of(matrix(), kManyRows);
  map.opaque[1] ^= 1 << 21;
  square_last_rows(map, kManyRows);
  cudaDeviceSynchronize();
}

SCENARIO(of_images) {
  const cuuint64_t sizes[] = {kColumns, 10, kManyRows};
  const cuuint64_t strides[] = {128, 1280};
  const int corner = 0;
  CUtensorMap map;
  OK(cuTensorMapEncodeIm2col(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 3, matrix(), sizes, strides,
                             &corner, &corner, 64, 64, kSteps, {}, {}, {}, {}));
  square_last_rows(map, 1);
  cudaDeviceSynchronize();
}

SCENARIO(given_a_smaller_buffer) {
  constexpr uint64_t kLargeRows = 1 << 20;
  half* small = matrix();
  CUtensorMap map = map_of(zeroed<half>(kLargeRows * kColumns), kLargeRows);
  OK(cuTensorMapReplaceAddress(&map, small));  // @replace
  square_last_rows(map, kLargeRows);
  cudaDeviceSynchronize();
}

SCENARIO(freed) {
  constexpr uint64_t kLargeRows = 1 << 19;
  half* items = zeroed<half>(kLargeRows * kColumns);
  float* out = zeroed<float>(128);
  const CUtensorMap map = map_of(items, kLargeRows);
  OK(cudaFree(items));  // @free_matrix
  square<<<1, 160>>>(map, kLargeRows - 1, out);
  cudaDeviceSynchronize();
}

/// The graph outlives the shim's table of recent maps.
SCENARIO(in_a_graph) {
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  half* items = matrix();
  float* out = zeroed<float>(128);
  OK(cudaStreamCreate(&stream));
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  square<<<1, 160, 0, stream>>>(map_of(items, kManyRows), kManyRows - 1, out);
  OK(cudaStreamEndCapture(stream, &graph));
  OK(cudaGraphInstantiate(&executable, graph));
  for (int rows = 1; rows <= 20000; ++rows) map_of(items, rows);
  cudaGraphLaunch(executable, stream);
  cudaDeviceSynchronize();
}

/// The map declares more than the kernel touches, and the defect lies behind the product.
SCENARIO(far_epilogue) {
  square_problem<<<1, 160>>>(0, {zeroed<float>(128), 1L << 34, map_of(matrix(), kManyRows)});
  cudaDeviceSynchronize();
}

int main(int argc, char** argv) { return run_scenario(argc, argv); }
