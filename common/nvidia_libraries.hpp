// Recognises NVIDIA's own libraries, whose machine code cudaguard neither keeps nor reads.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace cudaguard {

/// Each starts the names of a library's files, behind "lib", and those of its functions.
inline constexpr auto kNvidiaLibraries = std::to_array<std::string_view>(
    {"cublas", "cudnn", "cudss", "cufft", "cufile", "curand", "cusolver", "cusparse", "custatevec",
     "cutensor", "nccl", "npp", "nvcomp", "nvinfer", "nvjpeg", "nvoptix", "nvshmem"});

inline bool is_nvidia_library(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return name.starts_with("lib") &&
         std::ranges::any_of(kNvidiaLibraries,
                             [&](std::string_view one) { return name.substr(3).starts_with(one); });
}

/// As cublasSgemm and cublasLtMatmul, for a library that is linked statically. A user's own
/// cublas_gemm() is none.
inline bool is_nvidia_library_call(std::string_view function) {
  return std::ranges::any_of(kNvidiaLibraries, [&](std::string_view one) {
    return function.size() > one.size() && function.starts_with(one) &&
           function[one.size()] >= 'A' && function[one.size()] <= 'Z';
  });
}

/// For a kernel whose launch has no stack, such as a graph's node.
inline bool is_nvidia_kernel(std::string_view name) {
  constexpr auto kPrefixes = std::to_array<std::string_view>(
      {"cublasLt::", "cudnn::", "cudnn_generated", "cusparse::", "nccl", "nvjet_", "volta_",
       "turing_", "ampere_"});
  return name.find("_xmma_") != std::string_view::npos ||
         std::ranges::any_of(kPrefixes,
                             [&](std::string_view one) { return name.starts_with(one); });
}

}  // namespace cudaguard
