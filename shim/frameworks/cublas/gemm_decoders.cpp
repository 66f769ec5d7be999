#include "shim/frameworks/cublas/gemm_decoders.hpp"

namespace cudaguard::cublas {
namespace {

struct Size {
  const char* name;
  int64_t value;
};

struct MatrixNames {
  const char* matrix;
  const char* array;
  const char* leading;
  const char* stride;
};

LibraryCall::Settings settings_of(const Function& function, void* handle) {
  LibraryCall::Settings settings;
  CUstream stream = nullptr;
  if (function.get_stream(handle, &stream) == kSuccess && stream) settings.stream = stream;
  if (int mode = kOnHost; function.get_pointer_mode(handle, &mode) == kSuccess)
    settings.alpha = settings.beta =
        mode == kOnHost ? Factors::Place::kHost : Factors::Place::kDevice;
  return settings;
}

}  // namespace

void add_gemm(LibraryCall& call, const Function& function, const Gemm& gemm) {
  // With these, cuBLAS refuses the call or returns at once.
  if (!gemm.handle || gemm.m <= 0 || gemm.n <= 0 || gemm.k < 0) return;
  call.settings = [&function, handle = gemm.handle] { return settings_of(function, handle); };
  Factors factors = gemm.factors;
  factors.has_depth = gemm.k > 0;
  const auto add = [&](const Gemm::Matrix& matrix, const MatrixNames& names, int transpose,
                       Size rows, Size columns, bool is_result) {
    if (transpose != kNoTranspose) std::swap(rows, columns);
    add_operand(call, {.record = {.address = reinterpret_cast<uint64_t>(matrix.data),
                                  .length = rows.value,
                                  .lines = columns.value,
                                  .leading = matrix.leading,
                                  .batches = gemm.batches,
                                  .stride = matrix.stride,
                                  .element_bits = bits_of(matrix.type),
                                  .flags = is_result ? log::kOperandWritten : 0U},
                       .names = {gemm.first_entry ? names.array : names.matrix, rows.name,
                                 columns.name, names.leading, "batchCount", names.stride},
                       .use = is_result ? Operand::Use::kIfChanged : Operand::Use::kWithAlpha,
                       .factors = factors,
                       .first_entry = gemm.first_entry,
                       .group = gemm.group});
  };
  const Size m{"m", gemm.m};
  const Size n{"n", gemm.n};
  const Size k{"k", gemm.k};
  add(gemm.a, {"A", "Aarray", "lda", "strideA"}, gemm.transpose_a, m, k, false);
  add(gemm.b, {"B", "Barray", "ldb", "strideB"}, gemm.transpose_b, k, n, false);
  add(gemm.c, {"C", "Carray", "ldc", "strideC"}, kNoTranspose, m, n, true);
}

}  // namespace cudaguard::cublas
