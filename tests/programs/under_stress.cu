// Defects that are easy to lose: beside other threads, behind full tables, or from one line.
#include <cuda.h>
#include <unistd.h>

#include <atomic>
#include <cassert>
#include <functional>
#include <thread>

#include "harness.hpp"

__global__ void fine(int* p) { p[0] = 1; }
__global__ void first_overrun(int* p, int n) { p[n] = 1; }
__global__ void second_overrun(int* p, int n) { p[n] = 2; }
__global__ void crash(int* p) { *p = 1; }

int* integers(int count) {
  int* p = nullptr;
  OK(cudaMalloc(&p, count * sizeof(int)));  // @stress_allocation
  return p;
}

cudaStream_t own_stream() {
  cudaStream_t stream = nullptr;
  OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

// Another thread.

constexpr int kRounds = 200;

/// Runs `body` while another thread allocates, launches and frees as fast as it can.
void beside_a_thread(const std::function<void(cudaStream_t)>& body) {
  fine<<<1, 1>>>(integers(8));
  finish();
  std::atomic<int> laps{0};
  std::atomic<bool> stop{false};
  std::thread other([&] {
    const cudaStream_t stream = own_stream();
    for (int* q = nullptr; !stop; cudaFree(q), ++laps) {
      cudaMalloc(&q, 32);
      fine<<<1, 1, 0, stream>>>(q);
      cudaStreamSynchronize(stream);
    }
  });
  while (laps == 0) std::this_thread::yield();
  body(own_stream());
  stop = true;
  other.join();
}

SCENARIO(overruns_beside_a_thread) {
  beside_a_thread([](cudaStream_t stream) {
    for (int i = 0; i < kRounds; ++i) first_overrun<<<1, 1, 0, stream>>>(integers(8), 8);
  });
}

SCENARIO(uses_after_free_beside_a_thread) {
  beside_a_thread([](cudaStream_t stream) {
    for (int i = 0; i < kRounds; ++i) {
      int* p = integers(8);
      OK(cudaFree(p));
      second_overrun<<<1, 1, 0, stream>>>(p, 0);
    }
  });
}

// The redzone in front of a buffer is checked too, and a stream-ordered free takes no turn.
SCENARIO(overruns_beside_freed_neighbours) {
  const cudaStream_t stream = own_stream();
  const cudaStream_t others = own_stream();
  fine<<<1, 1>>>(integers(8));
  finish();
  for (int i = 0; i < kRounds; ++i) {
    int* pair[2];
    for (int*& one : pair) OK(cudaMallocAsync(&one, 32, stream));
    OK(cudaStreamSynchronize(stream));
    std::atomic<bool> go{false};
    std::thread other([&] {
      OK(cudaFree(nullptr));
      go = true;
      usleep(i % 20 * 5);
      OK(cudaFreeAsync(pair[0], others));
    });
    while (!go) std::this_thread::yield();
    first_overrun<<<1, 1, 0, stream>>>(pair[1], 8);
    other.join();
  }
}

__global__ void look_up(int* out, const int* table, const int* ids) {
  const int id = ids[threadIdx.x];
  assert(id < 8);
  out[threadIdx.x] = table[id];
}

SCENARIO(bad_index_beside_a_thread) {
  beside_a_thread([](cudaStream_t stream) {
    const int host[4] = {1, 2, 11, 3};
    int* ids = integers(4);
    OK(cudaMemcpy(ids, host, sizeof host, cudaMemcpyHostToDevice));
    OK(cudaDeviceSynchronize());
    look_up<<<1, 4, 0, stream>>>(integers(4), integers(8), ids);
  });
}

// Full tables.

void run_new_kernels(int first, int last) {
  for (int i = first; i < last; ++i) {
    const std::string name = "k" + std::string(4000, 'x') + std::to_string(i);
    const std::string ptx =
        ".version 8.0\n.target sm_75\n.address_size 64\n.visible .entry " + name + "(){ret;}\n";
    CUmodule module = nullptr;
    CUfunction function = nullptr;
    OK(cuModuleLoadData(&module, ptx.c_str()));
    OK(cuModuleGetFunction(&function, module, name.c_str()));
    OK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr));
    OK(cuCtxSynchronize());
    OK(cuModuleUnload(module));
  }
}

SCENARIO(fault_behind_many_kernels) {
  int* p = integers(8);
  fine<<<1, 1>>>(p);
  run_new_kernels(0, 8000);
  crash<<<1, 1>>>(p);
  run_new_kernels(8000, 12000);
  crash<<<1, 1>>>(nullptr);  // @behind_many_kernels
  cudaDeviceSynchronize();
}

/// Each path is a stack of its own.
void walk(unsigned path, int depth, int* p) {
  if (depth == 0) {
    OK(cudaMemsetAsync(p, 0, 4));
  } else if (path & 1) {
    walk(path >> 1, depth - 1, p);
  } else {
    walk(path / 2, depth - 1, p);
  }
}

void make_stacks(unsigned first, unsigned last) {
  int* p = integers(8);
  for (unsigned path = first; path < last; ++path) walk(path, 200, p);
  finish();
}

SCENARIO(overruns_behind_many_stacks) {
  make_stacks(0, 30'000);
  first_overrun<<<1, 1>>>(integers(8), 8);       // @first_behind_stacks
  second_overrun<<<1, 1>>>(integers(100), 100);  // @second_behind_stacks
}

SCENARIO(fault_behind_many_stacks) {
  make_stacks(0, 16'000);
  crash<<<1, 1>>>(nullptr);  // @fault_behind_stacks
  cudaDeviceSynchronize();
}

SCENARIO(graph_among_many_stacks) {
  make_stacks(0, 16'000);
  const cudaStream_t stream = own_stream();
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  crash<<<1, 1, 0, stream>>>(nullptr);  // @captured_among_stacks
  OK(cudaStreamEndCapture(stream, &graph));
  OK(cudaGraphInstantiate(&executable, graph, 0));
  OK(cudaGraphDestroy(graph));
  make_stacks(16'000, 32'000);
  cudaGraphLaunch(executable, stream);  // @replayed_among_stacks
  cudaDeviceSynchronize();
}

// Several defects from one line.

SCENARIO(two_kernels_from_one_line) {
  for (void* kernel :
       {reinterpret_cast<void*>(first_overrun), reinterpret_cast<void*>(second_overrun)}) {
    int count = 100;
    int* p = integers(count);
    void* arguments[] = {&p, &count};
    OK(cudaLaunchKernel(kernel, 1, 1, arguments, 0, nullptr));
  }
}

SCENARIO(two_bad_frees_from_one_line) {
  int* gone = integers(8);
  OK(cudaFree(gone));
  for (int* p : {gone, reinterpret_cast<int*>(4096), gone}) cudaFree(p);
}

__global__ void fill_both(int* a, int* b, int n) { a[n] = b[n] = 1; }

SCENARIO(two_overruns_in_one_launch) {
  int* a = integers(8);
  int* b = integers(8);
  fill_both<<<1, 1>>>(a, b, 8);
}

__global__ void fill_strided(int* a, const int* b, int count) {
  for (int i = 0; i < count; ++i) a[i * 256] = *b;
}

// Each buffer takes 1,024 bytes with its redzone, so that a row past `a` ends just where `b` does.
SCENARIO(one_overrun_through_two_redzones) {
  int* a = integers(128);
  int* b = integers(128);
  OK(cudaMemset(b, 0, 512));
  fill_strided<<<1, 1>>>(a + 128, b, 2);
}

// Checks that are skipped.

struct Many {
  int* buffers[20];
};
__global__ void fill_many(Many many) { *many.buffers[threadIdx.x] = 1; }

SCENARIO(partly_checked) {
  const cudaStream_t stream = own_stream();
  int* p = integers(8);
  for (int i = 0; i < 5; ++i) fine<<<1, 1>>>(p);
  fine<<<1, 1>>>(managed<int>());
  fine<<<1, 1>>>(integers(1 << 19));
  Many many{};
  for (int*& one : many.buffers) one = integers(8);
  fill_many<<<1, 20>>>(many);
  fine<<<1, 1, 1 << 20>>>(p);
  EXPECT(cudaGetLastError() != cudaSuccess);

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  fine<<<1, 1, 0, stream>>>(p);
  OK(cudaStreamEndCapture(stream, &graph));
  OK(cudaGraphInstantiate(&executable, graph, 0));
  for (int i = 0; i < 3; ++i) OK(cudaGraphLaunch(executable, stream));
  finish();
}

// What the simulated device lacks.

__global__ void make_ids_by_video_instruction(int* ids) {
  asm volatile("vadd.s32.s32.s32 %0, %1, %2;" : "=r"(ids[threadIdx.x]) : "r"(1), "r"(2));
}

SCENARIO(unknown_instruction) {
  int* ids = integers(4);
  OK(cudaMemset(ids, 1, 16));
  make_ids_by_video_instruction<<<1, 4>>>(ids);
  look_up<<<1, 4>>>(integers(4), integers(8), ids);
  cudaDeviceSynchronize();
}

int main(int argc, char** argv) { return run_scenario(argc, argv); }
