// The parts of cuBLAS's published interface that the decoders need. They are spelled out, since the
// shim is also built with toolkits that lack cuBLAS. A unit test holds them against its headers.
#pragma once

#include <cuda.h>

#include <cstdint>

namespace cudaguard::cublas {

using Status = int;
inline constexpr Status kSuccess = 0;

inline constexpr int kNoTranspose = 0;

/// Of cudaDataType.
enum Type : int {
  kReal32 = 0,
  kReal64 = 1,
  kReal16 = 2,
  kComplex32 = 4,
  kComplex64 = 5,
  kInteger32 = 10,
  kNoType = -1,
};

enum PointerMode : int {
  kOnHost = 0,
  kOnDevice = 1,
  // Only cuBLASLt has these, in which alpha is a vector on the device.
  kVectorAndZero = 3,
  kVectorAndHost = 4,
};

enum LayoutAttribute : int {
  kLayoutType = 0,
  kLayoutOrder = 1,
  kLayoutRows = 2,
  kLayoutColumns = 3,
  kLayoutLeading = 4,
  kLayoutBatches = 5,
  kLayoutStride = 6,
  kLayoutPlaneOffset = 7,
  kLayoutBatchMode = 8,
};

inline constexpr int kColumnMajor = 0;
inline constexpr int kRowMajor = 1;
inline constexpr int kArrayOfPointers = 1;

enum MatmulAttribute : int {
  kMatmulScaleType = 1,
  kMatmulPointerMode = 2,
  kMatmulTransposeA = 3,
  kMatmulTransposeB = 4,
  kMatmulEpilogue = 7,
  kMatmulBias = 8,
  kMatmulBiasStride = 10,
  kMatmulBiasType = 26,
};

/// The bits of cublasLtEpilogue_t.
enum Epilogue : int {
  kAddsBias = 4,
  kGradientOfBias = 16,
  kHasAuxiliary = 128,
  kGradientFromA = 256,
  kGradientFromB = 512,
};

/// One function of one loaded cuBLAS. Handles and descriptors are good only in their own library,
/// so the queries are that library's too.
struct Function {
  using GetAttribute = Status(void* descriptor, int attribute, void* value, size_t size,
                              size_t* written);

  const char* name = "";
  Type type = kNoType;  ///< What the letter in its name stands for.
  void* address = nullptr;
  Status (*get_stream)(void* handle, CUstream* stream) = nullptr;
  Status (*get_pointer_mode)(void* handle, int* mode) = nullptr;
  GetAttribute* get_of_layout = nullptr;
  GetAttribute* get_of_matmul = nullptr;
};

}  // namespace cudaguard::cublas
