// What the simulated cuBLAS and cuBLASLt share. Each product is a kernel launch through the driver,
// so a bad pointer faults as it does on hardware.
#pragma once

#include <cublas_v2.h>
#include <cuda.h>

#include "tools/sim/cublas/product.hpp"
#include "tools/sim/exports.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
struct cublasContext {
  CUstream stream = nullptr;
  cublasMath_t math = CUBLAS_DEFAULT_MATH;
  cublasPointerMode_t pointers = CUBLAS_POINTER_MODE_HOST;
};

namespace cudaguard::sim::cublas {

struct Types {
  cudaDataType in;
  cudaDataType out;
  cudaDataType sum;  ///< Also that of the factors.
};

/// If not, it fails by this name.
void supported(bool condition, const char* what);

cudaDataType sum_type(cublasComputeType_t compute, cudaDataType out);
Factor factor(const void* pointer, bool is_on_device, cudaDataType type);
void launch(CUstream stream, Types types, Product product);

inline cublasContext& state(cublasHandle_t handle) {
  require(handle != nullptr, CUBLAS_STATUS_NOT_INITIALIZED);
  return *handle;
}

template <class T>
T& given(T* pointer) {
  require(pointer != nullptr, CUBLAS_STATUS_INVALID_VALUE);
  return *pointer;
}

/// Makes the primary context current, unless the thread has one.
void start_cuda();

template <auto Implementation>
struct EntryPoint;

template <class... Arguments, void (*Implementation)(Arguments...)>
struct EntryPoint<Implementation> {
  static cublasStatus_t call(Arguments... arguments) {
    return static_cast<cublasStatus_t>(result_of(Implementation, arguments...));
  }
};

// The cast holds the parameters against the header, and picks the C function among overloads.
#define CALL(name, ...)                                                                       \
  static_assert(sizeof(static_cast<decltype(&EntryPoint<&__VA_ARGS__>::call)>(&::name)) > 0); \
  EXPORT_AS(name##_target, #name, EntryPoint<&__VA_ARGS__>::call)

}  // namespace cudaguard::sim::cublas
