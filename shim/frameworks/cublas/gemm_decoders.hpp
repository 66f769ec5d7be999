// The decoders of the gemm family. Each has the parameters of one form of the call, behind the
// LibraryCall that it fills in. `Int` is int64_t for the names that end in _64.
#pragma once

#include "shim/frameworks/cublas/interface.hpp"
#include "shim/frameworks/cublas/types.hpp"

namespace cudaguard::cublas {

/// What all the forms come down to.
struct Gemm {
  struct Matrix {
    const void* data = nullptr;
    int type = kNoType;
    int64_t leading = 0;
    int64_t stride = 0;
  };

  void* handle = nullptr;
  int transpose_a = kNoTranspose;
  int transpose_b = kNoTranspose;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  Factors factors;
  Matrix a;
  Matrix b;
  Matrix c;
  int64_t batches = 1;
  std::optional<uint64_t> first_entry;  ///< Set if the matrices are given by arrays of pointers.
  uint32_t group = 0;
};

void add_gemm(LibraryCall& call, const Function& function, const Gemm& gemm);

using Data = const void*;

template <class Int>
void plain(LibraryCall& call, const Function& f, void* handle, int op_a, int op_b, Int m, Int n,
           Int k, Data alpha, Data a, Int lda, Data b, Int ldb, Data beta, Data c, Int ldc) {
  add_gemm(
      call, f,
      {handle, op_a, op_b, m, n, k, factors_of(f.type, alpha, beta), Gemm::Matrix{a, f.type, lda},
       Gemm::Matrix{b, f.type, ldb}, Gemm::Matrix{c, f.type, ldc}});
}

template <class Int>
void strided(LibraryCall& call, const Function& f, void* handle, int op_a, int op_b, Int m, Int n,
             Int k, Data alpha, Data a, Int lda, int64_t stride_a, Data b, Int ldb,
             int64_t stride_b, Data beta, Data c, Int ldc, int64_t stride_c, Int batches) {
  add_gemm(call, f,
           {handle, op_a, op_b, m, n, k, factors_of(f.type, alpha, beta),
            Gemm::Matrix{a, f.type, lda, stride_a}, Gemm::Matrix{b, f.type, ldb, stride_b},
            Gemm::Matrix{c, f.type, ldc, stride_c}, batches});
}

template <class Int>
void batched(LibraryCall& call, const Function& f, void* handle, int op_a, int op_b, Int m, Int n,
             Int k, Data alpha, Data a, Int lda, Data b, Int ldb, Data beta, Data c, Int ldc,
             Int batches) {
  add_gemm(
      call, f,
      {handle, op_a, op_b, m, n, k, factors_of(f.type, alpha, beta), Gemm::Matrix{a, f.type, lda},
       Gemm::Matrix{b, f.type, ldb}, Gemm::Matrix{c, f.type, ldc}, batches, 0});
}

/// As cublasSgemmEx: the letter gives the type of the factors alone.
template <class Int>
void mixed(LibraryCall& call, const Function& f, void* handle, int op_a, int op_b, Int m, Int n,
           Int k, Data alpha, Data a, int type_a, Int lda, Data b, int type_b, Int ldb, Data beta,
           Data c, int type_c, Int ldc) {
  add_gemm(
      call, f,
      {handle, op_a, op_b, m, n, k, factors_of(f.type, alpha, beta), Gemm::Matrix{a, type_a, lda},
       Gemm::Matrix{b, type_b, ldb}, Gemm::Matrix{c, type_c, ldc}});
}

template <class Int>
void strided_ex(LibraryCall& call, const Function& f, void* handle, int op_a, int op_b, Int m,
                Int n, Int k, Data alpha, Data a, int type_a, Int lda, int64_t stride_a, Data b,
                int type_b, Int ldb, int64_t stride_b, Data beta, Data c, int type_c, Int ldc,
                int64_t stride_c, Int batches, int compute, int /*algorithm*/) {
  add_gemm(call, f,
           {handle, op_a, op_b, m, n, k, factors_of(factor_type(compute, type_c), alpha, beta),
            Gemm::Matrix{a, type_a, lda, stride_a}, Gemm::Matrix{b, type_b, ldb, stride_b},
            Gemm::Matrix{c, type_c, ldc, stride_c}, batches});
}

template <class Int>
void plain_ex(LibraryCall& call, const Function& f, void* handle, int op_a, int op_b, Int m, Int n,
              Int k, Data alpha, Data a, int type_a, Int lda, Data b, int type_b, Int ldb,
              Data beta, Data c, int type_c, Int ldc, int compute, int algorithm) {
  strided_ex<Int>(call, f, handle, op_a, op_b, m, n, k, alpha, a, type_a, lda, 0, b, type_b, ldb, 0,
                  beta, c, type_c, ldc, 0, 1, compute, algorithm);
}

template <class Int>
void batched_ex(LibraryCall& call, const Function& f, void* handle, int op_a, int op_b, Int m,
                Int n, Int k, Data alpha, Data a, int type_a, Int lda, Data b, int type_b, Int ldb,
                Data beta, Data c, int type_c, Int ldc, Int batches, int compute,
                int /*algorithm*/) {
  add_gemm(call, f,
           {handle, op_a, op_b, m, n, k, factors_of(factor_type(compute, type_c), alpha, beta),
            Gemm::Matrix{a, type_a, lda}, Gemm::Matrix{b, type_b, ldb},
            Gemm::Matrix{c, type_c, ldc}, batches, 0});
}

/// The sizes and factors are arrays on the host, with an element for each group.
template <class Int>
void grouped_ex(LibraryCall& call, const Function& f, void* handle, const int* op_a,
                const int* op_b, const Int* m, const Int* n, const Int* k, Data alpha, Data a,
                int type_a, const Int* lda, Data b, int type_b, const Int* ldb, Data beta, Data c,
                int type_c, const Int* ldc, Int groups, const Int* sizes, int compute) {
  if (!handle || !op_a || !op_b || !m || !n || !k || !alpha || !lda || !ldb || !beta || !ldc ||
      !sizes)
    return;
  const int type = f.type == kNoType ? factor_type(compute, type_c) : f.type;
  uint64_t first = 0;
  for (Int i = 0; i < groups && sizes[i] >= 0; first += sizes[i++]) {
    const size_t offset = static_cast<size_t>(i) * bits_of(type) / 8;
    const Factors factors = factors_of(type, static_cast<const char*>(alpha) + offset,
                                       static_cast<const char*>(beta) + offset);
    add_gemm(call, f,
             {handle, op_a[i], op_b[i], m[i], n[i], k[i], factors, Gemm::Matrix{a, type_a, lda[i]},
              Gemm::Matrix{b, type_b, ldb[i]}, Gemm::Matrix{c, type_c, ldc[i]}, sizes[i], first,
              static_cast<uint32_t>(i)});
  }
}

template <class Int>
void grouped(LibraryCall& call, const Function& f, void* handle, const int* op_a, const int* op_b,
             const Int* m, const Int* n, const Int* k, Data alpha, Data a, const Int* lda, Data b,
             const Int* ldb, Data beta, Data c, const Int* ldc, Int groups, const Int* sizes) {
  grouped_ex<Int>(call, f, handle, op_a, op_b, m, n, k, alpha, a, f.type, lda, b, f.type, ldb, beta,
                  c, f.type, ldc, groups, sizes, 0);
}

}  // namespace cudaguard::cublas
