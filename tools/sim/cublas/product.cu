// Matrix products, one thread for each element of the result.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "tools/sim/cublas/product.hpp"

using cudaguard::sim::cublas::Factor;
using cudaguard::sim::cublas::Matrix;
using cudaguard::sim::cublas::Product;

template <class T>
struct Complex {
  T real;
  T imaginary;

  __device__ Complex(double x = 0, double y = 0) : real(x), imaginary(y) {}
  __device__ Complex operator+(Complex o) const { return {real + o.real, imaginary + o.imaginary}; }
  __device__ Complex operator*(Complex o) const {
    return {real * o.real - imaginary * o.imaginary, real * o.imaginary + imaginary * o.real};
  }
  __device__ bool operator==(Complex o) const { return real == o.real && imaginary == o.imaginary; }
};

template <class T>
__device__ T conjugated_if(bool /*wanted*/, T value) {
  return value;
}

template <class T>
__device__ Complex<T> conjugated_if(bool wanted, Complex<T> value) {
  return {value.real, wanted ? -value.imaginary : value.imaginary};
}

template <class Sum>
__device__ void load(Sum& value, const Factor& factor) {
  value = factor.on_device ? *static_cast<const Sum*>(factor.on_device) : Sum(factor.real);
}

template <class T>
__device__ void load(Complex<T>& value, const Factor& factor) {
  value = factor.on_device ? *static_cast<const Complex<T>*>(factor.on_device)
                           : Complex<T>(factor.real, factor.imaginary);
}

template <class T>
__device__ T* element(const Matrix& matrix, int64_t batch, int64_t row, int64_t column) {
  void* data = const_cast<void*>(matrix.data);
  T* first = matrix.is_array ? static_cast<T**>(data)[batch]
                             : static_cast<T*>(data) + batch * matrix.batch_stride;
  return first + row * matrix.row_stride + column * matrix.column_stride;
}

template <class In, class Out, class Sum>
__device__ void multiply(const Product& p) {
  const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const int64_t row = index % p.rows;
  const int64_t column = index / p.rows % p.columns;
  const int64_t batch = index / p.rows / p.columns;
  if (batch >= p.batches) return;
  const Sum zero(0.0);
  Sum alpha;
  Sum beta;
  load(alpha, p.alpha);
  load(beta, p.beta);
  // With a factor of zero, BLAS does not read the matrix. Nor does it touch one that stays as it
  // is.
  const bool adds = p.depth > 0 && !(alpha == zero);
  if (!adds && beta == Sum(1.0) && p.c.data == p.d.data && !p.bias.data) return;
  Sum sum = zero;
  if (adds) {
    const In* a = element<In>(p.a, batch, row, 0);
    const In* b = element<In>(p.b, batch, 0, column);
    for (int64_t left = p.depth; left > 0; --left) {
      sum = sum + conjugated_if(p.a.is_conjugated, static_cast<Sum>(*a)) *
                      conjugated_if(p.b.is_conjugated, static_cast<Sum>(*b));
      a += p.a.column_stride;
      b += p.b.row_stride;
    }
    sum = sum * alpha;
  }
  if (!(beta == zero)) sum = sum + beta * static_cast<Sum>(*element<Out>(p.c, batch, row, column));
  if (p.bias.data) sum = sum + static_cast<Sum>(*element<Out>(p.bias, batch, row, 0));
  *element<Out>(p.d, batch, row, column) = static_cast<Out>(sum);
}

using Brain = __nv_bfloat16;
using Complex32 = Complex<float>;
using Complex64 = Complex<double>;

extern "C" {
__global__ void gemm_f16(Product product) { multiply<__half, __half, float>(product); }
__global__ void gemm_f16_alone(Product product) { multiply<__half, __half, __half>(product); }
__global__ void gemm_f16_to_f32(Product product) { multiply<__half, float, float>(product); }
__global__ void gemm_bf16(Product product) { multiply<Brain, Brain, float>(product); }
__global__ void gemm_bf16_to_f32(Product product) { multiply<Brain, float, float>(product); }
__global__ void gemm_f32(Product product) { multiply<float, float, float>(product); }
__global__ void gemm_f64(Product product) { multiply<double, double, double>(product); }
__global__ void gemm_c32(Product product) { multiply<Complex32, Complex32, Complex32>(product); }
__global__ void gemm_c64(Product product) { multiply<Complex64, Complex64, Complex64>(product); }
}
