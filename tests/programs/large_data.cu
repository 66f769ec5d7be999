// Launches whose addresses depend on data in buffers that are too large for an ordinary snapshot.
#include <cassert>
#include <thread>
#include <vector>

#include "tests/programs/harness.hpp"

constexpr int kBad = 1879048192;
constexpr int kMany = 1 << 20;
constexpr int kThreads = 256;
// Each thread of a sparse kernel reads one of so many elements, which keeps the launches quick.
constexpr int kStep = 256;
constexpr int kBlocks = kMany / kStep / kThreads;
constexpr int kBadPlace = 2500 * kStep;

template <class T>
T* allocated(size_t count) {
  T* buffer = nullptr;
  OK(cudaMalloc(&buffer, count * sizeof(T)));
  return buffer;
}

template <class T>
T* put(void* place, const std::vector<T>& values) {
  OK(cudaMemcpy(place, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
  return static_cast<T*>(place);
}

template <class T>
T* uploaded(const std::vector<T>& values) {
  return put(allocated<T>(values.size()), values);
}

char* new_arena() { return allocated<char>(256 << 20); }
float* floats(char* place) { return reinterpret_cast<float*>(place); }

template <class T = int>
std::vector<T> many_ids(T at_bad_place = kBad) {
  std::vector<T> ids(kMany, 3);
  ids[kBadPlace] = at_bad_place;
  return ids;
}

__device__ long place_of(int step) { return (blockIdx.x * 1L * blockDim.x + threadIdx.x) * step; }

template <class Index>
__global__ void pick(float* out, const float* table, const Index* ids, int step) {
  out[threadIdx.x] = table[static_cast<long>(ids[place_of(step)])];  // @pick
}

extern "C" __global__ void pick_without_types(float* out, const float* table, const int* ids) {
  out[threadIdx.x] = table[ids[place_of(kStep)]];
}

// The tags are integers too, but no address depends on them.
__global__ void pick_unless_padding(int* out, const int* tags, const int* ids, int count) {
  if (place_of(kStep) >= count) return;
  const int id = ids[place_of(kStep)];
  if (id >= 0) out[id] = tags[place_of(kStep)];
}

__global__ void pick_twice(float* out, const float* table, const int* rows, const short* ids) {
  out[threadIdx.x] = table[rows[ids[threadIdx.x]]];
}

__global__ void sum_rows(float* out, const float* table, const int* starts, const int* columns) {
  float sum = 0;
  for (int at = starts[place_of(1)]; at < starts[place_of(1) + 1]; at += kStep)
    sum += table[columns[at]];
  out[threadIdx.x] = sum;
}

__global__ void check_labels(const int* labels) { assert(labels[place_of(kStep)] < 10); }

__global__ void set_id(int* ids, int place, int id) { ids[place] = id; }

__global__ void rewrite_and_pick(float* out, const float* table, int* ids, int place) {
  ids[place] = 1;
  *out = table[ids[threadIdx.x]];
}

__global__ void read_rows(float* out, const float* const* rows) { *out = rows[threadIdx.x][1]; }

__global__ void scale(float* out, const float* in) { out[threadIdx.x] = 2 * in[threadIdx.x]; }

__global__ void pick_by_ticket(float* out, const float* table, int* tickets, const int* tags) {
  *out = table[atomicAdd(tickets, 1)] + static_cast<float>(tags[kBadPlace]);
}

template <class Index>
void pick_sparsely(const Index* ids) {
  pick<<<kBlocks, kThreads>>>(allocated<float>(kThreads), allocated<float>(8), ids, kStep);
}

SCENARIO(ids_in_an_arena) {
  char* arena = new_arena();
  const int* ids = put<int>(arena + 1792, {0, 1, kBad, 2});  // @upload_ids
  pick<<<1, 4>>>(floats(arena + 2048), floats(arena + 1280), ids, 1);
}

SCENARIO(two_windows_in_an_arena) {
  char* arena = new_arena();
  pick_twice<<<1, 2>>>(floats(arena), floats(arena + 4096), put<int>(arena + (64 << 20), {0, kBad}),
                       put<short>(arena + (128 << 20) + 2, {0, 1}));
}

SCENARIO(ids_that_a_kernel_wrote) {
  char* arena = new_arena();
  int* ids = put<int>(arena + 4096, {0, 1});
  pick<<<1, 2>>>(floats(arena), floats(arena + 1024), ids, 1);
  set_id<<<1, 1>>>(ids, 1, kBad);
  pick<<<1, 2>>>(floats(arena), floats(arena + 1024), ids, 1);
}

SCENARIO(many_ids_at_once) { pick_sparsely(uploaded(many_ids())); }

SCENARIO(many_long_ids) { pick_sparsely(uploaded(many_ids<long>())); }

SCENARIO(many_ids_in_an_arena) { pick_sparsely(put(new_arena() + (100 << 20), many_ids())); }

SCENARIO(many_ids_without_types) {
  pick_without_types<<<kBlocks, kThreads>>>(allocated<float>(kThreads), allocated<float>(8),
                                            uploaded(many_ids()));
}

SCENARIO(many_ids_in_another_thread) {
  pick_sparsely(uploaded(many_ids(0)));
  std::thread([] { pick_sparsely(uploaded(many_ids())); }).join();
}

SCENARIO(many_ids_after_an_idle_launch) {
  int* out = allocated<int>(8);
  const int* tags = uploaded(many_ids(0));
  const int* ids = uploaded(many_ids());
  for (const int count : {0, kMany})
    pick_unless_padding<<<kBlocks, kThreads>>>(out, tags, ids, count);
}

SCENARIO(many_columns) {
  std::vector<int> starts;
  for (int row = 0; row <= kBlocks * kThreads; ++row) starts.push_back(row * kStep);
  sum_rows<<<kBlocks, kThreads>>>(allocated<float>(kThreads), allocated<float>(8), uploaded(starts),
                                  uploaded(many_ids()));
}

SCENARIO(many_labels) { check_labels<<<kBlocks, kThreads>>>(uploaded(many_ids())); }

SCENARIO(ids_beyond_the_limit) {
  std::vector<int> ids(3 * kMany, 3);
  ids[4000 * 3 * kStep] = kBad;
  pick<<<kBlocks, kThreads>>>(allocated<float>(kThreads), allocated<float>(kMany), uploaded(ids),
                              3 * kStep);
}

SCENARIO(float_ids) { pick_sparsely(uploaded(many_ids<float>())); }

SCENARIO(float_ids_in_an_arena) { pick_sparsely(put(new_arena() + 4096, many_ids<float>())); }

SCENARIO(managed_ids) {
  int* ids = managed<int>(kMany);
  ids[kBadPlace] = kBad;
  pick_sparsely(ids);
}

SCENARIO(ids_in_a_graph) {
  float* data = allocated<float>(kThreads);
  const int* ids = uploaded(many_ids());
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  OK(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal));
  pick<<<kBlocks, kThreads, 0, cudaStreamPerThread>>>(data, data, ids, kStep);
  OK(cudaStreamEndCapture(cudaStreamPerThread, &graph));
  OK(cudaGraphInstantiate(&executable, graph));
  cudaGraphLaunch(executable, cudaStreamPerThread);
  cudaDeviceSynchronize();
}

SCENARIO(index_from_an_atomic) {
  pick_by_ticket<<<1, 1>>>(allocated<float>(1), allocated<float>(8), uploaded<int>({kBad}),
                           uploaded(many_ids()));
}

SCENARIO(quiet_over_read) {
  pick_sparsely(uploaded(many_ids(8)));
  finish();
}

SCENARIO(correct_float_ids) {
  pick_sparsely(uploaded(many_ids<float>(0)));
  finish();
}

// Correct: the kernel replaces the bad id before it reads it.
SCENARIO(correct_rewritten_id) {
  int* ids = put<int>(new_arena() + 4096, {9});
  rewrite_and_pick<<<1, 1>>>(allocated<float>(1), allocated<float>(8), ids, 0);
  finish();
}

// Correct, and the row starts where an argument's buffer ends unless the buffers are padded.
SCENARIO(correct_table_in_an_arena) {
  float* out = allocated<float>(128);
  const float* row = allocated<float>(128);
  read_rows<<<1, 1>>>(out, put<const float*>(new_arena() + 4096, {row}));
  finish();
}

SCENARIO(correct_many_launches) {
  float* data = allocated<float>(kMany + 1);
  const int* ids = uploaded(many_ids(0));
  for (int i = 0; i < 10; ++i) {
    scale<<<1, 32>>>(data, data + 32);
    pick<<<1, 32>>>(data, data + 32, ids, 1);
  }
  finish();
}

int main(int argc, char** argv) { return run_scenario(argc, argv); }
