// The probes' way to launch through the CUDA runtime, as an nvcc-built program does.
namespace {
__global__ void store(int* word) { *word = 1; }
}  // namespace

extern "C" int start_runtime() { return cudaFree(nullptr); }
extern "C" void launch_store(unsigned long long word) {
  store<<<1, 1>>>(reinterpret_cast<int*>(word));
}
extern "C" int set_device(int ordinal) { return cudaSetDevice(ordinal); }
extern "C" int last_error() { return cudaGetLastError(); }
