// Correct kernels with tensor cores and asynchronous copies, each checked against the host. All
// numbers are small integers, so that every order of summing gives the same result.
#include <cuda_bf16.h>
#include <cuda_fp8.h>
#include <mma.h>

#include <cuda/barrier>
#include <type_traits>

#include "tiles.cuh"

using namespace nvcuda::wmma;

/// From -3 to 3, without a short period.
int pattern(int index, int seed) { return (index * index / 3 + index * seed + index / 7) % 7 - 3; }

template <class T>
T* patterned(int count, int seed) {
  T* items = managed<T>(count);
  for (int i = 0; i < count; ++i) items[i] = T(static_cast<float>(pattern(i, seed)));
  return items;
}

template <class T>
long whole(T value) {
  return static_cast<long>(static_cast<float>(value));
}

// ---- wmma

constexpr int kStride = 48;
constexpr int kMatrix = 32 * kStride;

template <class T, class Element, class Sum, int M, int N, int K, class LeftOrder, class RightOrder>
__global__ void warp_product(const T* a, const T* b, Sum* c, layout_t order) {
  alignas(32) __shared__ char bytes[kMatrix * sizeof(T)];
  T* staged = reinterpret_cast<T*>(bytes);
  for (int i = threadIdx.x; i < kMatrix; i += 32) staged[i] = b[i];
  __syncwarp();
  fragment<matrix_a, M, N, K, Element, LeftOrder> left;
  fragment<matrix_b, M, N, K, Element, RightOrder> right;
  fragment<accumulator, M, N, K, Sum> sum;
  load_matrix_sync(left, a, kStride);
  load_matrix_sync(right, staged, kStride);
  load_matrix_sync(sum, c, kStride, order);
  for (int i = 0; i < sum.num_elements; ++i) sum.x[i] = sum.x[i] + sum.x[i];
  mma_sync(sum, left, right, sum);
  store_matrix_sync(c, sum, kStride, order);
}

template <class T, class Element, class Sum, int M, int N, int K, class LeftOrder, class RightOrder>
void check_orders(layout_t order) {
  const T* a = patterned<T>(kMatrix, 1);
  const T* b = patterned<T>(kMatrix, 2);
  Sum* c = patterned<Sum>(kMatrix, 3);
  warp_product<T, Element, Sum, M, N, K, LeftOrder, RightOrder><<<1, 32>>>(a, b, c, order);
  finish();
  const auto at = [](bool by_row, int row, int column) {
    return by_row ? row * kStride + column : column * kStride + row;
  };
  for (int i = 0; i < kMatrix; ++i) {
    const int row = order == mem_row_major ? i / kStride : i % kStride;
    const int column = order == mem_row_major ? i % kStride : i / kStride;
    const bool is_inside = row < M && column < N;
    long wanted = pattern(i, 3) * (is_inside ? 2 : 1);
    for (int k = 0; is_inside && k < K; ++k) {
      wanted += whole(a[at(std::is_same_v<LeftOrder, row_major>, row, k)]) *
                whole(b[at(std::is_same_v<RightOrder, row_major>, k, column)]);
    }
    EXPECT_EQ(whole(c[i]), wanted);
  }
}

template <class T, class Sum, int M, int N, int K, class Element = T>
void check_wmma() {
  check_orders<T, Element, Sum, M, N, K, row_major, col_major>(mem_row_major);
  check_orders<T, Element, Sum, M, N, K, col_major, row_major>(mem_col_major);
}

SCENARIO(wmma_of_halves) {
  check_wmma<half, float, 16, 16, 16>();
  check_wmma<half, half, 32, 8, 16>();
  check_wmma<half, float, 8, 32, 16>();
}

SCENARIO(wmma_of_bytes) {
  check_wmma<signed char, int, 16, 16, 16>();
  check_wmma<signed char, int, 8, 32, 16>();
}

#if CAPABILITY >= 80
SCENARIO(wmma_of_other_floats) {
  check_wmma<__nv_bfloat16, float, 32, 8, 16>();
  check_wmma<float, float, 16, 16, 8, precision::tf32>();
  check_wmma<double, double, 8, 8, 4>();
}

__global__ void to_tensor_floats(float* items) {
  items[threadIdx.x] = __float_to_tf32(items[threadIdx.x]);
}

SCENARIO(rounding_to_tf32) {
  float* items = managed<float>(3);
  items[0] = 2049, items[1] = -2049, items[2] = 2048.75F;
  to_tensor_floats<<<1, 3>>>(items);
  finish();
  EXPECT(items[0] == 2050 && items[1] == -2050 && items[2] == 2048);
}
#endif

// ---- mma.sync, with the fragments as the PTX manual lays them out

/// Two halves of the rows, and then of the columns. `a` is row-major, and `b` column-major.
template <class T, int K, class Multiply>
__global__ void sync_product(const T* a, const T* b, float* c, Multiply multiply) {
  constexpr int kRun = 4 / sizeof(T);
  const int group = threadIdx.x / 4, column = threadIdx.x % 4 * kRun;
  const auto word = [&](const T* matrix, int row, int half) {
    return half * 4 * kRun < K
               ? *reinterpret_cast<const uint32_t*>(&matrix[row * K + half * 4 * kRun + column])
               : 0;
  };
  const uint32_t left[] = {word(a, group, 0), word(a, group + 8, 0), word(a, group, 1),
                           word(a, group + 8, 1)};
  const uint32_t right[] = {word(b, group, 0), word(b, group, 1)};
  float* top = &c[group * 8 + threadIdx.x % 4 * 2];
  float sum[] = {top[0], top[1], top[64], top[65]};
  multiply(sum, left, right);
  top[0] = sum[0], top[1] = sum[1], top[64] = sum[2], top[65] = sum[3];
}

template <class T, int K, class Multiply>
void check_mma(Multiply multiply) {
  const T* a = patterned<T>(16 * K, 1);
  const T* b = patterned<T>(8 * K, 2);
  float* c = patterned<float>(16 * 8, 3);
  sync_product<T, K><<<1, 32>>>(a, b, c, multiply);
  finish();
  for (int i = 0; i < 16 * 8; ++i) {
    long wanted = pattern(i, 3);
    for (int k = 0; k < K; ++k) wanted += whole(a[i / 8 * K + k]) * whole(b[i % 8 * K + k]);
    EXPECT_EQ(whole(c[i]), wanted);
  }
}

#define MMA(rest, factors)                                                     \
  [] __device__(float* c, const uint32_t* a, const uint32_t* b) {              \
    asm("mma.sync.aligned." rest " {%0,%1,%2,%3}, " factors ", {%0,%1,%2,%3};" \
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                       \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));   \
  }
#define SHALLOW "{%4,%5}, {%8}"
#define DEEP "{%4,%5,%6,%7}, {%8,%9}"

SCENARIO(mma_of_floats) {
  check_mma<half, 8>(MMA("m16n8k8.row.col.f32.f16.f16.f32", SHALLOW));
#if CAPABILITY >= 80
  check_mma<half, 16>(MMA("m16n8k16.row.col.f32.f16.f16.f32", DEEP));
  check_mma<__nv_bfloat16, 16>(MMA("m16n8k16.row.col.f32.bf16.bf16.f32", DEEP));
  check_mma<float, 4>(MMA("m16n8k4.row.col.f32.tf32.tf32.f32", SHALLOW));
  check_mma<float, 8>(MMA("m16n8k8.row.col.f32.tf32.tf32.f32", DEEP));
#endif
#if CAPABILITY >= 89
  check_mma<__nv_fp8_e4m3, 32>(MMA("m16n8k32.row.col.f32.e4m3.e4m3.f32", DEEP));
  check_mma<__nv_fp8_e5m2, 32>(MMA("m16n8k32.row.col.f32.e5m2.e5m2.f32", DEEP));
#endif
}

/// Each lane has one word of each factor, and two sums.
__global__ void integer_products(const uint32_t* a, const uint32_t* b, int2* bytes, int2* nibbles) {
  const int lane = threadIdx.x;
  asm("mma.sync.aligned.m8n8k16.row.col.satfinite.s32.s8.u8.s32 {%0,%1}, {%2}, {%3}, {%4,%4};"
      : "=r"(bytes[lane].x), "=r"(bytes[lane].y)
      : "r"(a[lane]), "r"(b[lane]), "r"(INT32_MAX - 5));
  asm("mma.sync.aligned.m8n8k32.row.col.s32.s4.u4.s32 {%0,%1}, {%2}, {%3}, {%4,%4};"
      : "=r"(nibbles[lane].x), "=r"(nibbles[lane].y)
      : "r"(a[lane]), "r"(b[lane]), "r"(0));
}

SCENARIO(mma_of_integers) {
  auto* a = managed<int8_t>(128);
  auto* b = managed<uint8_t>(128);
  for (int i = 0; i < 128; ++i) a[i] = i * 37 + i / 5, b[i] = i * i * 11;
  int* bytes = managed<int>(64);
  int* nibbles = managed<int>(64);
  integer_products<<<1, 32>>>(reinterpret_cast<uint32_t*>(a), reinterpret_cast<uint32_t*>(b),
                              reinterpret_cast<int2*>(bytes), reinterpret_cast<int2*>(nibbles));
  finish();
  for (int i = 0; i < 64; ++i) {
    long of_bytes = INT32_MAX - 5, of_nibbles = 0;
    for (int k = 0; k < 16; ++k) {
      const int x = a[i / 8 * 16 + k], y = b[i % 8 * 16 + k];
      of_bytes += x * y;
      of_nibbles += (x >> 4) * (y >> 4) + (((x & 15) ^ 8) - 8) * (y & 15);
    }
    EXPECT_EQ(bytes[i], std::min<long>(of_bytes, INT32_MAX));
    EXPECT_EQ(nibbles[i], of_nibbles);
  }
}

// ---- ldmatrix, stmatrix and movmatrix

enum Move { kLoad, kLoadTransposed, kLoadOne, kTranspose, kStore, kStoreTransposed };

/// The rows lie in shared memory in reverse order.
template <Move How>
__global__ void move_matrices(uint16_t* rows, uint32_t* registers) {
  alignas(16) __shared__ uint16_t tile[32][8];
  uint16_t* row = tile[31 - threadIdx.x];
  uint32_t r[4];
  for (int i = 0; i < 8; ++i) row[i] = rows[threadIdx.x * 8 + i];
  for (int i = 0; i < 4; ++i) r[i] = registers[i * 32 + threadIdx.x];
  __syncwarp();
  if (How == kLoad || How == kTranspose) LOAD_FOUR("", r, row);
  if (How == kLoadTransposed) LOAD_FOUR(".trans", r, row);
  if (How == kLoadOne) {
    // The other lanes' addresses are not used. Only sm_75 wants them valid.
    const uint32_t address = SHARED(row) + (threadIdx.x < 8 || CAPABILITY == 75 ? 0 : 1 << 20);
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];"
                 : "=r"(r[0])
                 : "r"(address)
                 : "memory");
  }
  for (int i = 0; How == kTranspose && i < 4; ++i)
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(r[i]));
#if CAPABILITY >= 90
  if (How == kStore) STORE_FOUR("", row, r);
  if (How == kStoreTransposed) STORE_FOUR(".trans", row, r);
#endif
  __syncwarp();
  for (int i = 0; i < 8; ++i) rows[threadIdx.x * 8 + i] = row[i];
  for (int i = 0; i < 4; ++i) registers[i * 32 + threadIdx.x] = r[i];
}

template <Move How>
void check_move(bool transposes, int matrices = 4) {
  auto* rows = managed<uint16_t>(256);
  auto* registers = managed<uint16_t>(256);
  for (int i = 0; i < 256; ++i) rows[i] = i, registers[i] = 1000 + i;
  move_matrices<How><<<1, 32>>>(rows, reinterpret_cast<uint32_t*>(registers));
  finish();
  for (int i = 0; i < 64 * matrices; ++i)
    EXPECT_EQ(registers[i], rows[transposes ? i / 64 * 64 + i % 8 * 8 + i / 8 % 8 : i]);
  EXPECT_EQ(rows[0], How >= kStore ? 1000 : 0);
}

SCENARIO(moves_of_matrices) {
  check_move<kLoad>(false);
  check_move<kLoadTransposed>(true);
  check_move<kLoadOne>(false, 1);
  check_move<kTranspose>(true);
#if CAPABILITY >= 90
  check_move<kStore>(false);
  check_move<kStoreTransposed>(true);
#endif
}

// ---- Asynchronous copies

#if CAPABILITY >= 80
/// The lanes behind the end read nothing, or just the last bytes, and have wild addresses.
__global__ void ragged_copies(const char* from, int size, char* out) {
  alignas(16) __shared__ char tile[2][32][16];
  const int at = threadIdx.x * 16;
  const char* source = at < size ? from + at : from + (1L << 40);
  COPY_16(tile[0][threadIdx.x], source, max(min(size - at, 16), 0));
  asm volatile(
      "{ .reg .pred p; .reg .b64 policy; setp.gt.s32 p, %2, %3;"
      "createpolicy.fractional.L2::evict_first.b64 policy, 1.0;"
      "cp.async.ca.shared.global.L2::cache_hint.L2::128B [%0], [%1], 16, p, policy; }"
      :
      : "r"(SHARED(tile[1][threadIdx.x])), "l"(source), "r"(at + 16), "r"(size)
      : "memory");
  wait_for_copies();
  for (int i = 0; i < 32; ++i) out[i / 16 * 512 + at + i % 16] = tile[i / 16][threadIdx.x][i % 16];
}

SCENARIO(copies_that_fill_with_zeros) {
  constexpr int kSize = 103;
  const auto* from = patterned<signed char>(kSize, 1);
  auto* out = patterned<signed char>(1024, 2);
  ragged_copies<<<1, 32>>>(reinterpret_cast<const char*>(from), kSize,
                           reinterpret_cast<char*>(out));
  finish();
  for (int i = 0; i < 512; ++i) {
    EXPECT_EQ(out[i], i < kSize ? from[i] : 0);
    EXPECT_EQ(out[512 + i], i < kSize / 16 * 16 ? from[i] : 0);
  }
}

/// On sm_90 and later, this becomes a bulk copy.
__global__ void reverse_by_library(const int* from, int* out) {
  alignas(16) __shared__ int tile[64];
  alignas(8) __shared__ char storage[sizeof(cuda::barrier<cuda::thread_scope_block>)];
  auto* barrier = reinterpret_cast<cuda::barrier<cuda::thread_scope_block>*>(storage);
  if (threadIdx.x == 0) init(barrier, blockDim.x);
  __syncthreads();
  if (threadIdx.x == 0)
    cuda::memcpy_async(tile, from, cuda::aligned_size_t<16>(sizeof tile), *barrier);
  barrier->arrive_and_wait();
  out[threadIdx.x] = tile[63 - threadIdx.x];
}

SCENARIO(copies_by_the_library) {
  const int* from = patterned<int>(64, 1);
  int* out = managed<int>(64);
  reverse_by_library<<<1, 64>>>(from, out);
  finish();
  for (int i = 0; i < 64; ++i) EXPECT_EQ(out[i], from[63 - i]);
}
#endif

#if CAPABILITY >= 90
constexpr int kRounds = 200;

/// The last warp loads tiles of 32 numbers, and tells the first where each belongs. A consumer that
/// ran ahead would take the place of the round before, and write in front of `out`.
__global__ void pipeline(const float* from, float* out, float* total) {
  alignas(16) __shared__ float tile[32], sums[32];
  __shared__ Mbarrier full, empty;
  __shared__ volatile int place;
  if (threadIdx.x == 0) full.init(1), empty.init(32), place = -1;
  __syncthreads();
  if (threadIdx.x >= 32) {
    if (!is_elected()) return;
    for (int round = 0; round < kRounds; ++round) {
      empty.wait(round % 2 ^ 1);
      place = round;
      full.arrive_and_expect(128);
      BULK_LOAD(tile, from + round * 32, 128, &full);
    }
    return;
  }
  float sum = 0;
  for (int round = 0; round < kRounds; ++round) {
    full.wait(round % 2);
    sum += out[(place - round) * kRounds * 32 + round * 32 + threadIdx.x] = tile[threadIdx.x];
    empty.arrive();
  }
  sums[threadIdx.x] = sum;
  publish();
  __syncwarp();
  if (!is_elected()) return;
  BULK_STORE(total, sums, 128);
  BULK_ADD(total + 32, sums, 128);
  wait_for_bulk_stores();
}

SCENARIO(producer_and_consumer) {
  const float* from = patterned<float>(kRounds * 32, 1);
  float* out = managed<float>(kRounds * 32);
  float* total = patterned<float>(64, 2);
  pipeline<<<1, 64>>>(from, out, total);
  finish();
  long sums[32] = {};
  for (int i = 0; i < kRounds * 32; ++i) {
    EXPECT_EQ(whole(out[i]), whole(from[i]));
    sums[i % 32] += whole(from[i]);
  }
  for (int i = 0; i < 64; ++i)
    EXPECT_EQ(whole(total[i]), sums[i % 32] + (i < 32 ? 0 : pattern(i, 2)));
}

__global__ void add_vectors(float4* sum, float4* before) {
  before[threadIdx.x] = atomicAdd(sum, make_float4(1, 2, 3, 4));
}

SCENARIO(atomics_on_vectors) {
  auto* sum = managed<float4>();
  auto* before = managed<float4>(8);
  add_vectors<<<1, 8>>>(sum, before);
  finish();
  EXPECT(sum->x == 8 && sum->y == 16 && sum->z == 24 && sum->w == 32);
  float seen = 0;
  for (int i = 0; i < 8; ++i) seen += before[i].w;
  EXPECT_EQ(whole(seen), 4 * 28);
}
#endif

int main(int argc, char** argv) { return run_scenario(argc, argv); }
