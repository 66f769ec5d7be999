// The calls of cuBLAS that a small model needs. Each is a kernel launch through the driver, so a
// bad pointer faults as it does on hardware.
#include <cublas_v2.h>
#include <cuda.h>

#include <algorithm>

#include "tools/sim/cublas/product.hpp"
#include "tools/sim/exports.hpp"
#include "tools/sim/lacks.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
struct cublasContext {
  CUstream stream = nullptr;
  cublasMath_t math = CUBLAS_DEFAULT_MATH;
  cublasPointerMode_t pointers = CUBLAS_POINTER_MODE_HOST;
};

asm(".pushsection .rodata\nproduct_ptx:\n.incbin \"" PRODUCT_PTX "\"\n.byte 0\n.popsection");
extern "C" [[gnu::visibility("hidden")]] const char product_ptx[];

namespace cudaguard::sim::cublas {
namespace {

constexpr unsigned kBlock = 128;

void supported(bool condition, const char* what) {
  if (condition) return;
  cannot_run(std::string("cuBLAS: ") + what + " is not implemented");
  throw Failure{CUBLAS_STATUS_NOT_SUPPORTED};
}

void succeeds(CUresult result) { require(result == CUDA_SUCCESS, CUBLAS_STATUS_EXECUTION_FAILED); }

cublasContext& state(cublasHandle_t handle) {
  require(handle != nullptr, CUBLAS_STATUS_NOT_INITIALIZED);
  return *handle;
}

template <class T>
T& given(T* pointer) {
  require(pointer != nullptr, CUBLAS_STATUS_INVALID_VALUE);
  return *pointer;
}

CUfunction kernel_for(cudaDataType type) {
  static CUlibrary library = [] {
    CUlibrary loaded = nullptr;
    succeeds(cuLibraryLoadData(&loaded, product_ptx, nullptr, nullptr, 0, nullptr, nullptr, 0));
    return loaded;
  }();
  const char* name = type == CUDA_R_32F    ? "gemm_f32"
                     : type == CUDA_R_64F  ? "gemm_f64"
                     : type == CUDA_R_16F  ? "gemm_f16"
                     : type == CUDA_R_16BF ? "gemm_bf16"
                                           : nullptr;
  supported(name != nullptr, "this data type");
  CUkernel kernel = nullptr;
  succeeds(cuLibraryGetKernel(&kernel, library, name));
  return reinterpret_cast<CUfunction>(kernel);
}

void launch(cublasHandle_t handle, cudaDataType type, Product product) {
  require(std::min({product.rows, product.columns, product.depth, product.batches}) >= 0,
          CUBLAS_STATUS_INVALID_VALUE);
  const int64_t elements = product.rows * product.columns * product.batches;
  if (elements == 0) return;
  void* argument = &product;
  succeeds(cuLaunchKernel(kernel_for(type), (elements + kBlock - 1) / kBlock, 1, 1, kBlock, 1, 1, 0,
                          state(handle).stream, &argument, nullptr));
}

double factor(cublasHandle_t handle, const void* pointer, cudaDataType type) {
  supported(state(handle).pointers == CUBLAS_POINTER_MODE_HOST, "a factor on the device");
  return type == CUDA_R_64F ? given(static_cast<const double*>(pointer))
                            : given(static_cast<const float*>(pointer));
}

/// A column-major matrix that is `rows` by `columns` once the operation is applied.
Matrix matrix(const void* data, cublasOperation_t operation, int rows, int columns, int leading,
              int64_t batch_stride) {
  const bool plain = operation == CUBLAS_OP_N;
  require(leading >= std::max(1, plain ? rows : columns), CUBLAS_STATUS_INVALID_VALUE);
  return {data, plain ? 1 : leading, plain ? leading : 1, batch_stride};
}

int64_t step(int increment) {
  supported(increment >= 0, "a negative increment");
  return increment;
}

void create(cublasHandle_t* handle) {
  CUcontext context = nullptr;
  const bool has_context = cuInit(0) == CUDA_SUCCESS && cuCtxGetCurrent(&context) == CUDA_SUCCESS &&
                           (context || (cuDevicePrimaryCtxRetain(&context, 0) == CUDA_SUCCESS &&
                                        cuCtxSetCurrent(context) == CUDA_SUCCESS));
  require(has_context, CUBLAS_STATUS_NOT_INITIALIZED);
  given(handle) = new cublasContext;
}

void destroy(cublasHandle_t handle) { delete &state(handle); }
void set_stream(cublasHandle_t handle, cudaStream_t stream) { state(handle).stream = stream; }
void get_stream(cublasHandle_t handle, cudaStream_t* out) { given(out) = state(handle).stream; }
/// The kernels need none.
void set_workspace(cublasHandle_t handle, void* /*workspace*/, size_t /*size*/) { state(handle); }
void set_math(cublasHandle_t handle, cublasMath_t mode) { state(handle).math = mode; }
void get_math(cublasHandle_t handle, cublasMath_t* out) { given(out) = state(handle).math; }

void set_pointer_mode(cublasHandle_t handle, cublasPointerMode_t mode) {
  state(handle).pointers = mode;
}

void get_pointer_mode(cublasHandle_t handle, cublasPointerMode_t* out) {
  given(out) = state(handle).pointers;
}

/// Between the host and the device, in either direction.
void copy_matrix(int rows, int columns, int size, const void* from, int from_leading, void* to,
                 int to_leading) {
  require(rows >= 0 && columns >= 0 && std::min({size, from_leading, to_leading}) > 0,
          CUBLAS_STATUS_INVALID_VALUE);
  const auto bytes = [&](size_t elements) { return elements * size; };
  const CUDA_MEMCPY2D copy{.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                           .srcDevice = reinterpret_cast<CUdeviceptr>(from),
                           .srcPitch = bytes(from_leading),
                           .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                           .dstDevice = reinterpret_cast<CUdeviceptr>(to),
                           .dstPitch = bytes(to_leading),
                           .WidthInBytes = bytes(rows),
                           .Height = static_cast<size_t>(columns)};
  require(cuMemcpy2DUnaligned(&copy) == CUDA_SUCCESS, CUBLAS_STATUS_MAPPING_ERROR);
}

void copy_vector(int count, int size, const void* from, int from_step, void* to, int to_step) {
  copy_matrix(1, count, size, from, from_step, to, to_step);
}

void batched_gemm_ex(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m,
                     int n, int k, const void* alpha, const void* a, cudaDataType type, int lda,
                     long long stride_a, const void* b, cudaDataType type_b, int ldb,
                     long long stride_b, const void* beta, void* c, cudaDataType type_c, int ldc,
                     long long stride_c, int batches, cublasComputeType_t compute,
                     cublasGemmAlgo_t /*algorithm*/) {
  supported(type == type_b && type == type_c, "a product of mixed types");
  supported(compute != CUBLAS_COMPUTE_16F && compute != CUBLAS_COMPUTE_16F_PEDANTIC,
            "summing in half precision");
  launch(handle, type,
         {matrix(a, op_a, m, k, lda, stride_a), matrix(b, op_b, k, n, ldb, stride_b),
          matrix(c, CUBLAS_OP_N, m, n, ldc, stride_c), m, n, k, batches,
          factor(handle, alpha, type), factor(handle, beta, type)});
}

void gemm_ex(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n,
             int k, const void* alpha, const void* a, cudaDataType type_a, int lda, const void* b,
             cudaDataType type_b, int ldb, const void* beta, void* c, cudaDataType type_c, int ldc,
             cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  batched_gemm_ex(handle, op_a, op_b, m, n, k, alpha, a, type_a, lda, 0, b, type_b, ldb, 0, beta, c,
                  type_c, ldc, 0, 1, compute, algorithm);
}

template <class T>
struct Typed {
  static constexpr cudaDataType kType = std::is_same_v<T, float> ? CUDA_R_32F : CUDA_R_64F;

  static void batched_gemm(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
                           int m, int n, int k, const T* alpha, const T* a, int lda,
                           long long stride_a, const T* b, int ldb, long long stride_b,
                           const T* beta, T* c, int ldc, long long stride_c, int batches) {
    batched_gemm_ex(handle, op_a, op_b, m, n, k, alpha, a, kType, lda, stride_a, b, kType, ldb,
                    stride_b, beta, c, kType, ldc, stride_c, batches, CUBLAS_COMPUTE_32F,
                    CUBLAS_GEMM_DEFAULT);
  }

  static void gemm(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m,
                   int n, int k, const T* alpha, const T* a, int lda, const T* b, int ldb,
                   const T* beta, T* c, int ldc) {
    batched_gemm(handle, op_a, op_b, m, n, k, alpha, a, lda, 0, b, ldb, 0, beta, c, ldc, 0, 1);
  }

  static void gemv(cublasHandle_t handle, cublasOperation_t operation, int m, int n, const T* alpha,
                   const T* a, int lda, const T* x, int x_step, const T* beta, T* y, int y_step) {
    if (operation != CUBLAS_OP_N) std::swap(m, n);
    launch(handle, kType,
           {matrix(a, operation, m, n, lda, 0), Matrix{x, step(x_step)}, Matrix{y, step(y_step)}, m,
            1, n, 1, factor(handle, alpha, kType), factor(handle, beta, kType)});
  }

  static void dot(cublasHandle_t handle, int n, const T* x, int x_step, const T* y, int y_step,
                  T* result) {
    supported(state(handle).pointers == CUBLAS_POINTER_MODE_DEVICE, "a result on the host");
    launch(handle, kType,
           {Matrix{x, 0, step(x_step)}, Matrix{y, step(y_step)}, Matrix{result}, 1, 1,
            std::max(n, 0), 1, 1, 0});
  }
};

}  // namespace

template <auto Implementation>
struct EntryPoint;

template <class... Arguments, void (*Implementation)(Arguments...)>
struct EntryPoint<Implementation> {
  static cublasStatus_t call(Arguments... arguments) {
    return static_cast<cublasStatus_t>(result_of(Implementation, arguments...));
  }
};

// The cast holds the parameters against the header, and picks the C function among overloads.
#define CALL(name, implementation)                                                               \
  static_assert(sizeof(static_cast<decltype(&EntryPoint<&implementation>::call)>(&::name)) > 0); \
  EXPORT_AS(name##_target, #name, EntryPoint<&implementation>::call)

// clang-format off
// NOLINTBEGIN(bugprone-sizeof-expression)
CALL(cublasCreate_v2, create)
CALL(cublasDestroy_v2, destroy)
CALL(cublasSetStream_v2, set_stream)
CALL(cublasGetStream_v2, get_stream)
CALL(cublasSetWorkspace_v2, set_workspace)
CALL(cublasSetMathMode, set_math)
CALL(cublasGetMathMode, get_math)
CALL(cublasSetPointerMode_v2, set_pointer_mode)
CALL(cublasGetPointerMode_v2, get_pointer_mode)
CALL(cublasSetVector, copy_vector)
CALL(cublasGetVector, copy_vector)
CALL(cublasSetMatrix, copy_matrix)
CALL(cublasGetMatrix, copy_matrix)
CALL(cublasGemmEx, gemm_ex)
CALL(cublasGemmStridedBatchedEx, batched_gemm_ex)
CALL(cublasSgemm_v2, Typed<float>::gemm)
CALL(cublasDgemm_v2, Typed<double>::gemm)
CALL(cublasSgemmStridedBatched, Typed<float>::batched_gemm)
CALL(cublasDgemmStridedBatched, Typed<double>::batched_gemm)
CALL(cublasSgemv_v2, Typed<float>::gemv)
CALL(cublasDgemv_v2, Typed<double>::gemv)
CALL(cublasSdot_v2, Typed<float>::dot)
CALL(cublasDdot_v2, Typed<double>::dot)
// NOLINTEND(bugprone-sizeof-expression)
// clang-format on

}  // namespace cudaguard::sim::cublas
