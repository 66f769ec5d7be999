// What cuBLAS's data types and compute types say about memory.
#pragma once

#include "shim/checks/operands/library_call.hpp"

namespace cudaguard::cublas {

/// Of one element of a cudaDataType. Zero if it is not known.
uint32_t bits_of(int type);

/// Factors whose cudaDataType is `type`.
Factors factors_of(int type, const void* alpha, const void* beta);

/// The cudaDataType of the factors in a call that has a cublasComputeType_t.
int factor_type(int compute_type, int result_type);

/// Adds the operand, unless it is empty. If its layout is not known, the call says so.
void add_operand(LibraryCall& call, const Operand& operand);

}  // namespace cudaguard::cublas
