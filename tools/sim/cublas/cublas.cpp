// cuBLAS's handles, and its copies of vectors and matrices.
#include <algorithm>

#include "tools/sim/cublas/library.hpp"

namespace cudaguard::sim::cublas {
namespace {

void create(cublasHandle_t* handle) {
  start_cuda();
  cublasHandle_t& made = given(handle);
  made = new cublasContext;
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

}  // namespace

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
// NOLINTEND(bugprone-sizeof-expression)
// clang-format on

}  // namespace cudaguard::sim::cublas
