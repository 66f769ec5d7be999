// The one argument of the kernels in product.cu: D = alpha A B + beta C + bias, for each batch.
#pragma once

#include <cstdint>

namespace cudaguard::sim::cublas {

/// Strides count elements. A transposed matrix has its first two exchanged.
struct Matrix {
  const void* data;
  int64_t row_stride;
  int64_t column_stride;
  int64_t batch_stride;
  bool is_conjugated;
  bool is_array;  ///< `data` holds a pointer for each batch.
};

struct Factor {
  double real;
  double imaginary;
  const void* on_device;  ///< If set, it has the value, in the type of the sums.
};

struct Product {
  Matrix a;
  Matrix b;
  Matrix c;
  Matrix d;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  int64_t batches;
  Factor alpha;
  Factor beta;
  Matrix bias;  ///< Without data, there is none.
};

}  // namespace cudaguard::sim::cublas
