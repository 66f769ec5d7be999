// A library that is linked to one release of cuBLAS, as a Python extension is.

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int cublasSgemm_v2(void*, int, int, int, int, int, const float*, const float*, int,
                              const float*, int, const float*, float*, int);

/// Squares an n by n matrix.
extern "C" int square(void* handle, int n, float* matrix) {
  const float one = 1;
  return cublasSgemm_v2(handle, 0, 0, n, n, n, &one, matrix, n, matrix, n, &one, matrix, n);
}
