// A kernel whose defect is on another line for each architecture.
#include "harness.hpp"

__global__ void fill(int* p) {
#if __CUDA_ARCH__ >= 900
  p[8] = 90;  // @written_on_90
#else
  p[9] = 80;  // @written_on_80
#endif
}

int main() {
  int* p = nullptr;
  OK(cudaMalloc(&p, 32));
  fill<<<1, 1>>>(p);
}
