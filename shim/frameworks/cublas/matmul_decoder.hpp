// The decoder of cublasLtMatmul. It asks cuBLASLt what the call's descriptors hold.
#pragma once

#include "shim/checks/operands/library_call.hpp"
#include "shim/frameworks/cublas/interface.hpp"

namespace cudaguard::cublas {

void matmul(LibraryCall& call, const Function& function, void* handle, void* description,
            const void* alpha, const void* a, void* layout_a, const void* b, void* layout_b,
            const void* beta, const void* c, void* layout_c, void* d, void* layout_d,
            const void* algorithm, void* workspace, size_t workspace_size, CUstream stream);

}  // namespace cudaguard::cublas
