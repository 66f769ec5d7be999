// Defects in kernels with tensor cores and asynchronous copies. A comment of the form @name marks a
// line. A scenario whose name starts with `far` or `misaligned` faults; the others raise no error.
#include <mma.h>

#include "tiles.cuh"

using namespace nvcuda::wmma;

constexpr long kFar = 1L << 34;

__global__ void multiply(const half* a, const half* b, float* c, unsigned stride) {
  fragment<matrix_a, 16, 16, 16, half, row_major> left;
  fragment<matrix_b, 16, 16, 16, half, col_major> right;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 0.F);
  load_matrix_sync(left, a + blockIdx.x * 256, 16);
  load_matrix_sync(right, b, stride);  // @load_tile
  mma_sync(sum, left, right, sum);
  store_matrix_sync(c + blockIdx.x * 256, sum, 16, mem_row_major);  // @store_tile
}

SCENARIO(rows_that_fill_no_tile) {
  multiply<<<2, 32>>>(zeroed<half>(512), zeroed<half>(256), zeroed<float>(24 * 16), 16);
  cudaDeviceSynchronize();
}

SCENARIO(far_by_a_stride) {
  multiply<<<1, 32>>>(zeroed<half>(512), zeroed<half>(256), zeroed<float>(256), 1 << 26);
  cudaDeviceSynchronize();
}

__global__ void load_rows(uint32_t* out, int pitch) {
  extern __shared__ __align__(16) char rows[];
  uint32_t r[4];
  LOAD_FOUR("", r, rows + threadIdx.x * pitch);  // @load_rows
  out[threadIdx.x] = r[0] + r[1] + r[2] + r[3];
}

SCENARIO(far_in_shared_rows) {
  load_rows<<<1, 32, 512>>>(zeroed<uint32_t>(32), 1 << 16);
  cudaDeviceSynchronize();
}

SCENARIO(misaligned_shared_rows) {
  load_rows<<<1, 32, 1024>>>(zeroed<uint32_t>(32), 24);
  cudaDeviceSynchronize();
}

/// As a compiler does to change a layout, it passes the indices through a matrix.
__global__ void gather_by_matrix(int* out, const int* items, const int* indices) {
  alignas(16) __shared__ int tile[128];
  uint32_t r[4];
  for (int i = 0; i < 4; ++i) r[i] = indices[i * 32 + threadIdx.x];
#if CAPABILITY >= 90
  STORE_FOUR("", &tile[threadIdx.x * 4], r);
#else
  for (int i = 0; i < 4; ++i) tile[i * 32 + threadIdx.x] = r[i];
#endif
  __syncwarp();
  LOAD_FOUR("", r, &tile[threadIdx.x * 4]);
  out[threadIdx.x] = items[r[2]];  // @gather_by_matrix
}

SCENARIO(far_by_an_index_in_a_matrix) {
  int* indices = zeroed<int>(128);
  const int bad = 1 << 30;
  OK(cudaMemcpy(indices + 69, &bad, sizeof bad, cudaMemcpyHostToDevice));
  gather_by_matrix<<<1, 32>>>(zeroed<int>(32), zeroed<int>(10), indices);
  cudaDeviceSynchronize();
}

#if CAPABILITY >= 80
__global__ void stage(char* out, const char* from, long at, int bytes) {
  alignas(16) __shared__ char tile[32][16];
  COPY_16(tile[threadIdx.x], from + at + threadIdx.x * 16, bytes);  // @stage
  wait_for_copies();
  out[threadIdx.x] = tile[threadIdx.x][0];
}

SCENARIO(far_copy) {
  stage<<<1, 32>>>(zeroed<char>(32), zeroed<char>(512), kFar, 16);
  cudaDeviceSynchronize();
}

SCENARIO(partial_copy_behind_the_end) {
  stage<<<1, 32>>>(zeroed<char>(32), zeroed<char>(506), 0, 12);
  cudaDeviceSynchronize();
}
#endif

#if CAPABILITY >= 90
__global__ void store_rows(int pitch) {
  extern __shared__ __align__(16) char rows[];
  const uint32_t r[] = {1, 2, 3, 4};
  STORE_FOUR("", rows + threadIdx.x * pitch, r);  // @store_rows
}

SCENARIO(padded_rows_without_room) {
  store_rows<<<1, 32, 1000>>>(32);
  cudaDeviceSynchronize();
}

/// Each block takes 400 bytes through shared memory, and adds them to `sum`.
__global__ void accumulate(float* sum, const float* from, const long* starts, long at) {
  extern __shared__ __align__(16) char bytes[];
  __shared__ Mbarrier full;
  if (!is_elected()) return;
  full.init(1);
  full.arrive_and_expect(400);
  BULK_LOAD(bytes, from + starts[blockIdx.x], 400, &full);  // @bulk_load
  full.wait(0);
  BULK_ADD(sum + at, bytes, 400);  // @bulk_add
  wait_for_bulk_stores();
}

void accumulate_from(long start, long at, int shared_bytes = 400) {
  long* starts = zeroed<long>(3);
  OK(cudaMemcpy(starts + 2, &start, sizeof start, cudaMemcpyHostToDevice));
  accumulate<<<3, 32, shared_bytes>>>(zeroed<float>(100), zeroed<float>(200), starts, at);
  cudaDeviceSynchronize();
}

SCENARIO(far_bulk_load) { accumulate_from(kFar, 0); }
SCENARIO(misaligned_bulk_load) { accumulate_from(2, 0); }
SCENARIO(bulk_load_behind_the_end) { accumulate_from(104, 0); }
SCENARIO(far_bulk_sum) { accumulate_from(0, kFar); }
SCENARIO(bulk_load_without_room) { accumulate_from(0, 0, 384); }
#endif

int main(int argc, char** argv) { return run_scenario(argc, argv); }
