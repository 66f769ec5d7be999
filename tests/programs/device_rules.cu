// The ways in which a GPU is unhelpful. The simulated device must be no kinder.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cassert>
#include <csignal>
#include <thread>
#include <vector>

#include "harness.hpp"

__global__ void store(int* target, int value) { *target = value; }
__global__ void wait_for(volatile int* flag) {
  while (*flag == 0) {
  }
}
__global__ void refuse(int limit) { assert(threadIdx.x < limit); }
__global__ void greet() { printf("device\n"); }

template <class T = int>
T* on_device(size_t bytes = 4) {
  T* pointer = nullptr;
  OK(cudaMalloc(&pointer, bytes));
  return pointer;
}

cudaStream_t new_stream(unsigned flags = cudaStreamNonBlocking) {
  cudaStream_t stream;
  OK(cudaStreamCreateWithFlags(&stream, flags));
  return stream;
}

/// How a forked child ends that runs `body`.
template <class Body>
int in_child(Body body) {
  const pid_t child = fork();
  if (child == 0) _exit(body());
  int status = 0;
  waitpid(child, &status, 0);
  return status;
}

SCENARIO(errors_are_late_and_sticky) {
  int *good = on_device(), host = 0;
  size_t free = 0, total = 0;
  store<<<1, 1>>>(nullptr, 1);
  OK(cudaGetLastError());
  EXPECT_EQ(cudaMemcpy(&host, good, 4, cudaMemcpyDeviceToHost), cudaErrorIllegalAddress);
  EXPECT_EQ(cudaMalloc(&good, 4), cudaErrorIllegalAddress);
  EXPECT_EQ(cudaMemGetInfo(&free, &total), cudaErrorIllegalAddress);
  EXPECT_EQ(cudaStreamQuery(nullptr), cudaErrorIllegalAddress);
  cudaDeviceReset();
  EXPECT(cudaMalloc(&good, 4) != cudaSuccess);
}

SCENARIO(launch_blocking) {
  setenv("CUDA_LAUNCH_BLOCKING", "1", 1);
  store<<<1, 1>>>(nullptr, 1);
  EXPECT_EQ(cudaGetLastError(), cudaErrorIllegalAddress);
}

SCENARIO(streams_run_concurrently) {
  int* flag = managed<int>();
  const cudaStream_t waiting = new_stream(), freeing = new_stream();
  wait_for<<<1, 1, 0, waiting>>>(flag);
  EXPECT_EQ(cudaStreamQuery(waiting), cudaErrorNotReady);
  store<<<1, 1, 0, freeing>>>(flag, 1);
  OK(cudaStreamSynchronize(waiting));
}

SCENARIO(legacy_stream_waits_for_blocking_streams) {
  volatile int* words = managed<int>(2);
  wait_for<<<1, 1, 0, new_stream(cudaStreamDefault)>>>(words);
  store<<<1, 1>>>(const_cast<int*>(words + 1), 5);
  usleep(50'000);
  EXPECT_EQ(words[1], 0);
  words[0] = 1;
  finish();
  EXPECT_EQ(words[1], 5);
}

SCENARIO(only_unmapped_pages_fault) {
  char *first = on_device<char>(100), *second = on_device<char>(100);
  EXPECT_EQ(second - first, 512);
  store<<<1, 1>>>(reinterpret_cast<int*>(first + 512), 7);
  int overwritten = 0;
  OK(cudaMemcpy(&overwritten, second, 4, cudaMemcpyDeviceToHost));
  EXPECT_EQ(overwritten, 7);
  OK(cudaFree(second));
  store<<<1, 1>>>(reinterpret_cast<int*>(second), 8);
  finish();
  EXPECT(on_device<char>(100) == second);
  store<<<1, 1>>>(reinterpret_cast<int*>(first + (2 << 20)), 9);
  EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
}

SCENARIO(a_pool_keeps_freed_memory_mapped_up_to_its_threshold) {
  cudaMemPool_t pool;
  unsigned long long threshold = 4 << 20;
  int *first, *second;
  OK(cudaDeviceGetDefaultMemPool(&pool, 0));
  OK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));
  OK(cudaMallocAsync(&first, threshold, nullptr));
  OK(cudaFreeAsync(first, nullptr));
  finish();
  store<<<1, 1>>>(first, 1);
  finish();
  OK(cudaMallocAsync(&second, threshold, nullptr));
  EXPECT(first == second);
}

SCENARIO(a_pool_reuses_memory_that_its_stream_has_yet_to_free) {
  int *flag = managed<int>(), *first, *elsewhere, *second;
  const cudaStream_t stream = new_stream();
  OK(cudaMallocAsync(&first, 400, stream));
  wait_for<<<1, 1, 0, stream>>>(flag);
  OK(cudaFreeAsync(first, stream));
  OK(cudaMallocAsync(&elsewhere, 400, new_stream()));
  OK(cudaMallocAsync(&second, 400, stream));
  EXPECT(second == first && elsewhere != first);
  *flag = 1;
  finish();
  OK(cudaMemset(second, 0, 400));
  cudaMemPool_t pool;
  unsigned long long used = 0;
  OK(cudaDeviceGetDefaultMemPool(&pool, 0));
  OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &used));
  EXPECT_EQ(used, 800);
}

SCENARIO(the_free_of_a_pools_memory_waits_for_nothing) {
  int *flag = managed<int>(), *pooled;
  OK(cudaMallocAsync(&pooled, 4, nullptr));
  finish();
  wait_for<<<1, 1>>>(flag);
  OK(cudaFree(pooled));
  EXPECT_EQ(cudaStreamQuery(nullptr), cudaErrorNotReady);
  *flag = 1;
  finish();
}

SCENARIO(a_callback_cannot_call_cuda) {
  static cudaError_t result = cudaSuccess;
  const auto allocate = [](cudaStream_t, cudaError_t, void* pointer) {
    result = cudaMalloc(&pointer, 4);
  };
  OK(cudaStreamAddCallback(nullptr, allocate, nullptr, 0));
  finish();
  EXPECT_EQ(result, cudaErrorNotPermitted);
}

SCENARIO(bad_flags_are_refused) {
  cudaStream_t stream;
  cudaEvent_t event;
  void* pointer;
  EXPECT_EQ(cudaStreamCreateWithFlags(&stream, 64), cudaErrorInvalidValue);
  EXPECT_EQ(cudaEventCreateWithFlags(&event, cudaEventInterprocess), cudaErrorInvalidValue);
  EXPECT_EQ(cudaMallocManaged(&pointer, 4, 0), cudaErrorInvalidValue);
  EXPECT_EQ(cudaHostAlloc(&pointer, 4, 64), cudaErrorInvalidValue);
}

__device__ int variable;

SCENARIO(a_copy_to_a_variable_cannot_go_to_the_host) {
  int host = 0;
  EXPECT_EQ(cudaMemcpyToSymbol(variable, &host, 4, 0, cudaMemcpyDeviceToHost),
            cudaErrorInvalidMemcpyDirection);
  EXPECT_EQ(cudaMemcpyFromSymbol(&host, variable, 4, 0, cudaMemcpyHostToDevice),
            cudaErrorInvalidMemcpyDirection);
}

SCENARIO(a_box_stays_inside_its_pitch) {
  char host[8 * 4];
  cudaMemcpy3DParms copy{};
  copy.srcPtr = {on_device(1024), 8, 8, 4};
  copy.dstPtr = {host, 8, 8, 4};
  copy.extent = {4, 2, 1};
  copy.kind = cudaMemcpyDeviceToHost;
  copy.srcPos.x = 4;
  OK(cudaMemcpy3D(&copy));
  copy.srcPos.x = 5;
  EXPECT(cudaMemcpy3D(&copy) != cudaSuccess);
}

__global__ void use_the_heap(void** pointer) { *pointer = malloc(4); }

SCENARIO(the_heap_is_fixed_once_it_is_used) {
  OK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 16 << 20));
  use_the_heap<<<1, 1>>>(managed<void*>());
  finish();
  EXPECT_EQ(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 32 << 20), cudaErrorInvalidValue);
}

SCENARIO(a_callback_is_told_of_a_fault) {
  static std::atomic<int> told{-1};
  int* flag = managed<int>();
  wait_for<<<1, 1>>>(flag);
  store<<<1, 1>>>(nullptr, 1);
  OK(cudaStreamAddCallback(
      nullptr, [](cudaStream_t, cudaError_t status, void*) { told = status; }, nullptr, 0));
  *flag = 1;
  while (told < 0) std::this_thread::yield();
  EXPECT_EQ(told, cudaErrorIllegalAddress);
}

SCENARIO(volumes_are_set_and_copied_by_their_pitch) {
  cudaPitchedPtr volume;
  std::vector<char> host(4 * 3 * 2);
  OK(cudaMalloc3D(&volume, {4, 3, 2}));
  OK(cudaMemset3D(volume, 1, {4, 3, 2}));
  OK(cudaMemset3D(volume, 7, {2, 1, 2}));
  cudaMemcpy3DParms copy{};
  copy.srcPtr = volume;
  copy.dstPtr = {host.data(), 4, 4, 3};
  copy.extent = {4, 3, 2};
  copy.kind = cudaMemcpyDeviceToHost;
  OK(cudaMemcpy3D(&copy));
  for (int i = 0; i < 24; ++i) EXPECT_EQ(host[i], i % 12 < 2 ? 7 : 1);
}

SCENARIO(the_runtime_hands_out_driver_calls) {
  void* function = nullptr;
  int count = 0;
  OK(cudaGetDriverEntryPoint("cuDeviceGetCount", &function, 0));
  OK(reinterpret_cast<int (*)(int*)>(function)(&count));
  EXPECT_EQ(count, 2);
}

SCENARIO(host_cannot_read_device_memory) {
  volatile int* word = on_device();
  const int status = in_child([&] { return *word; });
  EXPECT(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

SCENARIO(memory_is_finite_and_lazy) {
  char *large = on_device<char>(15ULL << 30), *more = nullptr;
  store<<<1, 1>>>(reinterpret_cast<int*>(large + (14ULL << 30)), 1);
  finish();
  long pages = 0;
  FILE* statistics = std::fopen("/proc/self/statm", "r");
  EXPECT_EQ(std::fscanf(statistics, "%*d %ld", &pages), 1);
  EXPECT(pages * sysconf(_SC_PAGESIZE) < 200 << 20);
  EXPECT_EQ(cudaMalloc(&more, 2ULL << 30), cudaErrorMemoryAllocation);
  OK(cudaSetDevice(1));
  OK(cudaMalloc(&more, 2ULL << 30));
  EXPECT_EQ(cudaSetDevice(2), cudaErrorInvalidDevice);
}

SCENARIO(forked_child_has_no_cuda) {
  on_device();
  EXPECT_EQ(WEXITSTATUS(in_child([] { return cudaDeviceSynchronize(); })),
            cudaErrorInitializationError);
}

SCENARIO(file_mappings_cannot_be_pinned) {
  FILE* file = std::fopen("mapped", "w+");
  OK(ftruncate(fileno(file), 4096));
  void* mapping = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fileno(file), 0);
  EXPECT_EQ(cudaHostRegister(mapping, 4096, 0), cudaErrorInvalidValue);
  std::vector<int> anonymous(5000);
  OK(cudaHostRegister(anonymous.data(), 20000, 0));
}

/// The call must fail with `error`, and spoil the capture.
template <class Call>
void breaks_capture(cudaError_t error, Call call) {
  const cudaStream_t stream = new_stream(cudaStreamDefault);
  cudaGraph_t graph;
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  EXPECT_EQ(call(stream), error);
  EXPECT_EQ(cudaStreamEndCapture(stream, &graph), cudaErrorStreamCaptureInvalidated);
}

SCENARIO(capture_rules) {
  int* word = on_device();
  breaks_capture(cudaErrorStreamCaptureUnsupported, cudaStreamQuery);
  breaks_capture(cudaErrorStreamCaptureUnsupported, cudaStreamSynchronize);
  breaks_capture(cudaErrorStreamCaptureUnsupported,
                 [](cudaStream_t) { return cudaDeviceSynchronize(); });
  breaks_capture(cudaErrorStreamCaptureImplicit,
                 [&](cudaStream_t) { return cudaMemsetAsync(word, 0, 4); });
  breaks_capture(cudaErrorStreamCaptureImplicit,
                 [&](cudaStream_t) { return cudaMallocAsync(&word, 4, nullptr); });
  breaks_capture(cudaErrorStreamCaptureUnsupported, [&](cudaStream_t) {
    cudaError_t result;
    std::thread([&] { result = cudaMalloc(&word, 4); }).join();
    return result;
  });
}

SCENARIO(captured_work_does_not_run) {
  int* word = managed<int>();
  const cudaStream_t origin = new_stream(), branch = new_stream();
  cudaEvent_t fork;
  cudaGraph_t graph;
  OK(cudaEventCreate(&fork));
  OK(cudaStreamBeginCapture(origin, cudaStreamCaptureModeGlobal));
  OK(cudaEventRecord(fork, origin));
  OK(cudaStreamWaitEvent(branch, fork));
  store<<<1, 1, 0, branch>>>(word, 1);
  EXPECT_EQ(cudaStreamEndCapture(origin, &graph), cudaErrorStreamCaptureUnjoined);
  OK(cudaDeviceSynchronize());
  EXPECT_EQ(*word, 0);
}

SCENARIO(bad_launch_shapes) {
  refuse<<<1, 1025>>>(2000);
  EXPECT(cudaGetLastError() != cudaSuccess);
  refuse<<<1, 1, 49 << 10>>>(2000);
  EXPECT(cudaGetLastError() != cudaSuccess);
  OK(cudaFuncSetAttribute(refuse, cudaFuncAttributeMaxDynamicSharedMemorySize, 49 << 10));
  refuse<<<1, 1, 49 << 10>>>(2000);
  finish();
}

// The output of these is checked from outside.

SCENARIO(prints_assertions) {
  refuse<<<2, 4>>>(3);
  EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorAssert);
}

SCENARIO(prints_only_at_a_sync) {
  greet<<<1, 1>>>();
  while (cudaStreamQuery(nullptr) == cudaErrorNotReady) {
  }
  std::puts("host");
  finish();
}

SCENARIO(prints_what_reaches_registered_memory) {
  std::vector<int> host(3000);
  int* seen_by_device;
  OK(cudaHostRegister(host.data(), 12000, cudaHostRegisterMapped));
  OK(cudaHostGetDevicePointer(&seen_by_device, &host[2000], 0));
  store<<<1, 1>>>(seen_by_device, 7);
  finish();
  OK(cudaHostUnregister(host.data()));
  OK(cudaHostRegister(host.data(), 12000, cudaHostRegisterMapped));
  store<<<1, 1>>>(&host[2001], 8);
  const cudaError_t error = cudaDeviceSynchronize();
  std::printf("%d %d, error %d\n", host[2000], host[2001], error);
}

SCENARIO(prints_a_missing_call) {
  OK(cudaFree(nullptr));
  cudaArray_t array;
  const cudaChannelFormatDesc format{8, 0, 0, 0, cudaChannelFormatKindUnsigned};
  EXPECT_EQ(cudaMallocArray(&array, &format, 16, 16), cudaErrorNotSupported);
}

SCENARIO(prints_a_fault_behind_a_missing_call) {
  prints_a_missing_call();
  store<<<1, 1>>>(static_cast<int*>(nullptr), 1);
  EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
}

__global__ void performance_event(int run) {
  if (run) asm volatile("pmevent 1;");
}

SCENARIO(prints_a_missing_instruction) {
  performance_event<<<1, 1>>>(0);
  finish();
  performance_event<<<1, 1>>>(1);
  EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorUnknown);
}

int main(int argc, char** argv) { return run_scenario(argc, argv); }
