// cuBLAS's gemm family, gemv and dot.
#include <algorithm>

#include "tools/sim/cublas/library.hpp"

namespace cudaguard::sim::cublas {
namespace {

using Handle = cublasHandle_t;
using Op = cublasOperation_t;
using Type = cudaDataType;
using Compute = cublasComputeType_t;
using Algorithm = cublasGemmAlgo_t;

/// As the call's arguments have it.
struct Stored {
  const void* data;
  Type type;
  int64_t leading;
  int64_t batch_stride = 0;
};

struct Shape {
  Op op_a;
  Op op_b;
  int64_t m;
  int64_t n;
  int64_t k;
  int64_t batches = 1;
  bool has_arrays = false;
};

/// A column-major matrix that is `rows` by `columns` once the operation is applied.
Matrix matrix(const Stored& stored, Op operation, int64_t rows, int64_t columns,
              bool is_array = false) {
  const bool plain = operation == CUBLAS_OP_N;
  require((plain || operation == CUBLAS_OP_T || operation == CUBLAS_OP_C) &&
              stored.leading >= std::max<int64_t>(1, plain ? rows : columns),
          CUBLAS_STATUS_INVALID_VALUE);
  return {stored.data,         plain ? 1 : stored.leading, plain ? stored.leading : 1,
          stored.batch_stride, operation == CUBLAS_OP_C,   is_array};
}

Factor factor_in(Handle handle, const void* pointer, Type type) {
  return factor(pointer, state(handle).pointers == CUBLAS_POINTER_MODE_DEVICE, type);
}

void gemm(Handle handle, const Shape& s, Type sum, const void* alpha, const Stored& a,
          const Stored& b, const void* beta, const Stored& c) {
  CUstream stream = state(handle).stream;
  require(a.type == b.type, CUBLAS_STATUS_NOT_SUPPORTED);
  const Matrix result = matrix(c, CUBLAS_OP_N, s.m, s.n, s.has_arrays);
  launch(stream, {a.type, c.type, sum},
         {matrix(a, s.op_a, s.m, s.k, s.has_arrays), matrix(b, s.op_b, s.k, s.n, s.has_arrays),
          result, result, s.m, s.n, s.k, s.batches, factor_in(handle, alpha, sum),
          factor_in(handle, beta, sum)});
}

int64_t step(int increment) {
  supported(increment >= 0, "a negative increment");
  return increment;
}

template <class Int>
struct Untyped {
  static void strided(Handle handle, Op op_a, Op op_b, Int m, Int n, Int k, const void* alpha,
                      const void* a, Type type_a, Int lda, long long stride_a, const void* b,
                      Type type_b, Int ldb, long long stride_b, const void* beta, void* c,
                      Type type_c, Int ldc, long long stride_c, Int batches, Compute compute,
                      Algorithm /*algorithm*/) {
    gemm(handle, {op_a, op_b, m, n, k, batches}, sum_type(compute, type_c), alpha,
         {a, type_a, lda, stride_a}, {b, type_b, ldb, stride_b}, beta, {c, type_c, ldc, stride_c});
  }

  static void plain(Handle handle, Op op_a, Op op_b, Int m, Int n, Int k, const void* alpha,
                    const void* a, Type type_a, Int lda, const void* b, Type type_b, Int ldb,
                    const void* beta, void* c, Type type_c, Int ldc, Compute compute,
                    Algorithm /*algorithm*/) {
    gemm(handle, {op_a, op_b, m, n, k}, sum_type(compute, type_c), alpha, {a, type_a, lda},
         {b, type_b, ldb}, beta, {c, type_c, ldc});
  }

  static void batched(Handle handle, Op op_a, Op op_b, Int m, Int n, Int k, const void* alpha,
                      const void* const* a, Type type_a, Int lda, const void* const* b, Type type_b,
                      Int ldb, const void* beta, void* const* c, Type type_c, Int ldc, Int batches,
                      Compute compute, Algorithm /*algorithm*/) {
    gemm(handle, {op_a, op_b, m, n, k, batches, true}, sum_type(compute, type_c), alpha,
         {a, type_a, lda}, {b, type_b, ldb}, beta, {c, type_c, ldc});
  }

  static void grouped(Handle handle, const Op* op_a, const Op* op_b, const Int* m, const Int* n,
                      const Int* k, const void* alpha, const void* const* a, Type type_a,
                      const Int* lda, const void* const* b, Type type_b, const Int* ldb,
                      const void* beta, void* const* c, Type type_c, const Int* ldc, Int groups,
                      const Int* sizes, Compute compute) {
    require(state(handle).pointers == CUBLAS_POINTER_MODE_HOST, CUBLAS_STATUS_NOT_SUPPORTED);
    require(groups >= 0 && op_a && op_b && m && n && k && lda && ldb && ldc && sizes,
            CUBLAS_STATUS_INVALID_VALUE);
    const Type sum = sum_type(compute, type_c);
    const size_t size = sum == CUDA_R_64F ? sizeof(double) : sizeof(float);
    for (Int i = 0, first = 0; i < groups; first += sizes[i++]) {
      gemm(handle, {op_a[i], op_b[i], m[i], n[i], k[i], sizes[i], true}, sum,
           static_cast<const char*>(alpha) + i * size, {a + first, type_a, lda[i]},
           {b + first, type_b, ldb[i]}, static_cast<const char*>(beta) + i * size,
           {c + first, type_c, ldc[i]});
    }
  }
};

template <class T, class Int = int>
struct Typed {
  static constexpr Type kType = std::is_same_v<T, float>       ? CUDA_R_32F
                                : std::is_same_v<T, double>    ? CUDA_R_64F
                                : std::is_same_v<T, __half>    ? CUDA_R_16F
                                : std::is_same_v<T, cuComplex> ? CUDA_C_32F
                                                               : CUDA_C_64F;

  static void plain(Handle handle, Op op_a, Op op_b, Int m, Int n, Int k, const T* alpha,
                    const T* a, Int lda, const T* b, Int ldb, const T* beta, T* c, Int ldc) {
    strided(handle, op_a, op_b, m, n, k, alpha, a, lda, 0, b, ldb, 0, beta, c, ldc, 0, 1);
  }

  static void mixed(Handle handle, Op op_a, Op op_b, Int m, Int n, Int k, const T* alpha,
                    const void* a, Type type_a, Int lda, const void* b, Type type_b, Int ldb,
                    const T* beta, void* c, Type type_c, Int ldc) {
    gemm(handle, {op_a, op_b, m, n, k}, kType, alpha, {a, type_a, lda}, {b, type_b, ldb}, beta,
         {c, type_c, ldc});
  }

  static void strided(Handle handle, Op op_a, Op op_b, Int m, Int n, Int k, const T* alpha,
                      const T* a, Int lda, long long stride_a, const T* b, Int ldb,
                      long long stride_b, const T* beta, T* c, Int ldc, long long stride_c,
                      Int batches) {
    gemm(handle, {op_a, op_b, m, n, k, batches}, kType, alpha, {a, kType, lda, stride_a},
         {b, kType, ldb, stride_b}, beta, {c, kType, ldc, stride_c});
  }

  static void batched(Handle handle, Op op_a, Op op_b, Int m, Int n, Int k, const T* alpha,
                      const T* const* a, Int lda, const T* const* b, Int ldb, const T* beta,
                      T* const* c, Int ldc, Int batches) {
    gemm(handle, {op_a, op_b, m, n, k, batches, true}, kType, alpha, {a, kType, lda},
         {b, kType, ldb}, beta, {c, kType, ldc});
  }

  static void grouped(Handle handle, const Op* op_a, const Op* op_b, const Int* m, const Int* n,
                      const Int* k, const T* alpha, const T* const* a, const Int* lda,
                      const T* const* b, const Int* ldb, const T* beta, T* const* c, const Int* ldc,
                      Int groups, const Int* sizes) {
    Untyped<Int>::grouped(handle, op_a, op_b, m, n, k, alpha,
                          reinterpret_cast<const void* const*>(a), kType, lda,
                          reinterpret_cast<const void* const*>(b), kType, ldb, beta,
                          reinterpret_cast<void* const*>(c), kType, ldc, groups, sizes,
                          kType == CUDA_R_64F ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F);
  }

  static void gemv(Handle handle, Op operation, int m, int n, const T* alpha, const T* a, int lda,
                   const T* x, int x_step, const T* beta, T* y, int y_step) {
    if (operation != CUBLAS_OP_N) std::swap(m, n);
    const Matrix result{y, step(y_step)};
    launch(state(handle).stream, {kType, kType, kType},
           {matrix({a, kType, lda}, operation, m, n), Matrix{x, step(x_step)}, result, result, m, 1,
            n, 1, factor_in(handle, alpha, kType), factor_in(handle, beta, kType)});
  }

  static void dot(Handle handle, int n, const T* x, int x_step, const T* y, int y_step, T* result) {
    supported(state(handle).pointers == CUBLAS_POINTER_MODE_DEVICE, "a result on the host");
    launch(state(handle).stream, {kType, kType, kType},
           {Matrix{x, 0, step(x_step)}, Matrix{y, step(y_step)}, Matrix{result}, Matrix{result}, 1,
            1, std::max(n, 0), 1, Factor{1}, Factor{0}});
  }
};

}  // namespace

#define TYPED(name, type, form) \
  CALL(name, Typed<type, int>::form) CALL(name##_64, Typed<type, int64_t>::form)
#define UNTYPED(name, form) CALL(name, Untyped<int>::form) CALL(name##_64, Untyped<int64_t>::form)

// clang-format off
// NOLINTBEGIN(bugprone-sizeof-expression)
TYPED(cublasSgemm_v2, float, plain)
TYPED(cublasDgemm_v2, double, plain)
TYPED(cublasCgemm_v2, cuComplex, plain)
TYPED(cublasZgemm_v2, cuDoubleComplex, plain)
TYPED(cublasHgemm, __half, plain)
TYPED(cublasCgemm3m, cuComplex, plain)
TYPED(cublasZgemm3m, cuDoubleComplex, plain)
TYPED(cublasSgemmEx, float, mixed)
TYPED(cublasCgemmEx, cuComplex, mixed)
TYPED(cublasCgemm3mEx, cuComplex, mixed)
TYPED(cublasSgemmStridedBatched, float, strided)
TYPED(cublasDgemmStridedBatched, double, strided)
TYPED(cublasCgemmStridedBatched, cuComplex, strided)
TYPED(cublasZgemmStridedBatched, cuDoubleComplex, strided)
TYPED(cublasHgemmStridedBatched, __half, strided)
TYPED(cublasCgemm3mStridedBatched, cuComplex, strided)
TYPED(cublasSgemmBatched, float, batched)
TYPED(cublasDgemmBatched, double, batched)
TYPED(cublasCgemmBatched, cuComplex, batched)
TYPED(cublasZgemmBatched, cuDoubleComplex, batched)
TYPED(cublasHgemmBatched, __half, batched)
TYPED(cublasCgemm3mBatched, cuComplex, batched)
UNTYPED(cublasGemmEx, plain)
UNTYPED(cublasGemmStridedBatchedEx, strided)
UNTYPED(cublasGemmBatchedEx, batched)
#if CUBLAS_VERSION >= 120500
TYPED(cublasSgemmGroupedBatched, float, grouped)
TYPED(cublasDgemmGroupedBatched, double, grouped)
UNTYPED(cublasGemmGroupedBatchedEx, grouped)
#endif
CALL(cublasSgemv_v2, Typed<float>::gemv)
CALL(cublasDgemv_v2, Typed<double>::gemv)
CALL(cublasSdot_v2, Typed<float>::dot)
CALL(cublasDdot_v2, Typed<double>::dot)
// NOLINTEND(bugprone-sizeof-expression)
// clang-format on

}  // namespace cudaguard::sim::cublas
