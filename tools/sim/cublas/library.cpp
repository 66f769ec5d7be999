#include "tools/sim/cublas/library.hpp"

#include <algorithm>
#include <array>

#include "tools/sim/lacks.hpp"

asm(".pushsection .rodata\nproduct_ptx:\n.incbin \"" PRODUCT_PTX "\"\n.byte 0\n.popsection");
extern "C" [[gnu::visibility("hidden")]] const char product_ptx[];

namespace cudaguard::sim::cublas {
namespace {

constexpr unsigned kBlock = 128;

struct ProductKernel {
  Types types;
  const char* name;
};

constexpr auto kKernels = std::to_array<ProductKernel>({
    {{CUDA_R_16F, CUDA_R_16F, CUDA_R_32F}, "gemm_f16"},
    {{CUDA_R_16F, CUDA_R_16F, CUDA_R_16F}, "gemm_f16_alone"},
    {{CUDA_R_16F, CUDA_R_32F, CUDA_R_32F}, "gemm_f16_to_f32"},
    {{CUDA_R_16BF, CUDA_R_16BF, CUDA_R_32F}, "gemm_bf16"},
    {{CUDA_R_16BF, CUDA_R_32F, CUDA_R_32F}, "gemm_bf16_to_f32"},
    {{CUDA_R_32F, CUDA_R_32F, CUDA_R_32F}, "gemm_f32"},
    {{CUDA_R_64F, CUDA_R_64F, CUDA_R_64F}, "gemm_f64"},
    {{CUDA_C_32F, CUDA_C_32F, CUDA_C_32F}, "gemm_c32"},
    {{CUDA_C_64F, CUDA_C_64F, CUDA_C_64F}, "gemm_c64"},
});

void succeeds(CUresult result) { require(result == CUDA_SUCCESS, CUBLAS_STATUS_EXECUTION_FAILED); }

CUfunction kernel_for(Types types) {
  static CUlibrary library = [] {
    CUlibrary loaded = nullptr;
    succeeds(cuLibraryLoadData(&loaded, product_ptx, nullptr, nullptr, 0, nullptr, nullptr, 0));
    return loaded;
  }();
  const auto found = std::ranges::find_if(kKernels, [&](const ProductKernel& one) {
    return one.types.in == types.in && one.types.out == types.out && one.types.sum == types.sum;
  });
  supported(found != kKernels.end(), "this combination of data types");
  CUkernel kernel = nullptr;
  succeeds(cuLibraryGetKernel(&kernel, library, found->name));
  return reinterpret_cast<CUfunction>(kernel);
}

}  // namespace

void supported(bool condition, const char* what) {
  if (condition) return;
  cannot_run(std::string("cuBLAS: ") + what + " is not implemented");
  throw Failure{CUBLAS_STATUS_NOT_SUPPORTED};
}

cudaDataType sum_type(cublasComputeType_t compute, cudaDataType out) {
  const bool is_complex = out == CUDA_C_32F || out == CUDA_C_64F;
  switch (compute) {
    case CUBLAS_COMPUTE_16F:
    case CUBLAS_COMPUTE_16F_PEDANTIC: return CUDA_R_16F;
    case CUBLAS_COMPUTE_64F:
    case CUBLAS_COMPUTE_64F_PEDANTIC: return is_complex ? CUDA_C_64F : CUDA_R_64F;
    case CUBLAS_COMPUTE_32I:
    case CUBLAS_COMPUTE_32I_PEDANTIC: return CUDA_R_32I;
    default: return is_complex ? CUDA_C_32F : CUDA_R_32F;
  }
}

Factor factor(const void* pointer, bool is_on_device, cudaDataType type) {
  require(pointer != nullptr, CUBLAS_STATUS_INVALID_VALUE);
  if (is_on_device) return {.on_device = pointer};
  const auto* floats = static_cast<const float*>(pointer);
  const auto* doubles = static_cast<const double*>(pointer);
  switch (type) {
    case CUDA_R_16F: return {__half2float(*static_cast<const __half*>(pointer))};
    case CUDA_R_64F: return {doubles[0]};
    case CUDA_C_32F: return {floats[0], floats[1]};
    case CUDA_C_64F: return {doubles[0], doubles[1]};
    default: return {floats[0]};
  }
}

void launch(CUstream stream, Types types, Product product) {
  require(std::min({product.rows, product.columns, product.depth, product.batches}) >= 0,
          CUBLAS_STATUS_INVALID_VALUE);
  const int64_t elements = product.rows * product.columns * product.batches;
  if (elements == 0) return;
  start_cuda();
  void* argument = &product;
  succeeds(cuLaunchKernel(kernel_for(types), (elements + kBlock - 1) / kBlock, 1, 1, kBlock, 1, 1,
                          0, stream, &argument, nullptr));
}

void start_cuda() {
  CUcontext context = nullptr;
  if (cuCtxGetCurrent(&context) == CUDA_SUCCESS && context) return;
  require(cuInit(0) == CUDA_SUCCESS && cuDevicePrimaryCtxRetain(&context, 0) == CUDA_SUCCESS &&
              cuCtxSetCurrent(context) == CUDA_SUCCESS,
          CUBLAS_STATUS_NOT_INITIALIZED);
}

}  // namespace cudaguard::sim::cublas
