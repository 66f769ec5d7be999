// A sparse product with rows of uneven length, in which the block that a replay searches last reads
// far outside its buffer. Every thread loads known indices, branches on them, and uses shared
// memory.
#include <vector>

constexpr int kBlocks = 8192;
constexpr int kThreads = 256;
constexpr int kRows = 512;
constexpr int kColumns = 1 << 20;

__global__ void product(float* out, const float* x, const int* starts, const int* columns,
                        int bad_block) {
  __shared__ int lengths[kThreads];
  const int row = (blockIdx.x * 7 + threadIdx.x) % kRows;
  const int start = starts[row];
  lengths[threadIdx.x] = starts[row + 1] - start;
  __syncthreads();
  float sum = 0;
  for (int i = 0; i < lengths[threadIdx.x]; ++i) {
    const long column = columns[start + i];
    if (column % 3 == 0) {
      sum += x[(column * 31 + blockIdx.x) % kColumns];
    } else if (column % 3 == 1) {
      sum *= x[column + (blockIdx.x == bad_block ? 1L << 32 : 0)];
    }
  }
  out[blockIdx.x * kThreads + threadIdx.x] = sum;
}

template <class T>
T* uploaded(const std::vector<T>& items) {
  T* copy = nullptr;
  cudaMalloc(&copy, items.size() * sizeof(T));
  cudaMemcpy(copy, items.data(), items.size() * sizeof(T), cudaMemcpyHostToDevice);
  return copy;
}

int main() {
  std::vector<int> starts = {0};
  std::vector<int> columns;
  for (int row = 0; row < kRows; ++row) {
    for (int i = 0; i < 4 + row * 5 % 9; ++i) columns.push_back((row * 977 + i * 131) % kColumns);
    starts.push_back(columns.size());
  }
  product<<<kBlocks, kThreads>>>(uploaded(std::vector<float>(kBlocks * kThreads)),
                                 uploaded(std::vector<float>(kColumns)), uploaded(starts),
                                 uploaded(columns), kBlocks - 2);
  return cudaDeviceSynchronize() == cudaSuccess ? 0 : 1;
}
