#include "shim/probes/device.hpp"

#include <dlfcn.h>

#include <array>
#include <stdexcept>

namespace cudaguard::doctor {
namespace {

// An old version and target, which the drivers of both CUDA 12 and 13 compile.
constexpr const char* kKernels = R"(
.version 6.0
.target sm_52
.address_size 64
.extern .func __assertfail(.param .b64 a, .param .b64 b, .param .b32 c, .param .b64 d, .param .b64 e);
.global .align 1 .b8 text[6] = {112, 114, 111, 98, 101, 0};

.visible .entry probe_store(.param .u64 target) {
  .reg .b64 %rd<2>;
  ld.param.u64 %rd0, [target];
  cvta.to.global.u64 %rd1, %rd0;
  st.global.u32 [%rd1], 1;
  ret;
}

// probe_copy(int const*, int*)
.visible .entry _Z10probe_copyPKiPi(.param .u64 source, .param .u64 target) {
  .reg .b64 %rd<2>;
  .reg .b32 %r0;
  ld.param.u64 %rd0, [source];
  ld.param.u64 %rd1, [target];
  ld.u32 %r0, [%rd0];
  st.u32 [%rd1], %r0;
  ret;
}

.visible .entry probe_await(.param .u64 flag) {
  .reg .b64 %rd<1>;
  .reg .b32 %r0;
  .reg .pred %p0;
  ld.param.u64 %rd0, [flag];
again:
  ld.volatile.u32 %r0, [%rd0];
  setp.eq.u32 %p0, %r0, 0;
  @%p0 bra again;
  ret;
}

.visible .entry probe_assert() {
  .reg .b64 %rd<2>;
  mov.u64 %rd0, text;
  cvta.global.u64 %rd1, %rd0;
  {
    .param .b64 expression;
    .param .b64 file;
    .param .b32 line;
    .param .b64 function;
    .param .b64 size;
    st.param.b64 [expression], %rd1;
    st.param.b64 [file], %rd1;
    st.param.b32 [line], 1;
    st.param.b64 [function], %rd1;
    st.param.b64 [size], 1;
    call.uni __assertfail, (expression, file, line, function, size);
  }
  ret;
}
)";

}  // namespace

void* load_symbol(const std::string& library, const char* name) {
  void* handle = dlopen(library.c_str(), RTLD_LAZY);
  void* symbol = handle ? dlsym(handle, name) : nullptr;
  if (!symbol) throw std::runtime_error(dlerror());
  return symbol;
}

void check(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS) return;
  throw std::runtime_error(std::string(call) + " failed with error " + std::to_string(result));
}

Device::Device() {
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  MUST(cuInit, 0);
  MUST(cuDevicePrimaryCtxRetain, &context, 0);
  MUST(cuCtxSetCurrent, context);
  MUST(cuModuleLoadData, &module, kKernels);
  MUST(cuModuleGetFunction, &store_, module, "probe_store");
  MUST(cuModuleGetFunction, &copy_, module, "_Z10probe_copyPKiPi");
  MUST(cuModuleGetFunction, &await_, module, "probe_await");
  MUST(cuModuleGetFunction, &assert_, module, "probe_assert");
}

CUdeviceptr Device::allocate(size_t size) const {
  CUdeviceptr address = 0;
  MUST(cuMemAlloc, &address, size);
  return address;
}

CUresult Device::store(CUdeviceptr word, CUstream stream) const {
  static const auto launch = DOCTOR_FUNCTION("libcuda.so.1", cuLaunchKernel);  // It is timed.
  std::array<void*, 1> arguments = {&word};
  return launch(store_, 1, 1, 1, 1, 1, 1, 0, stream, arguments.data(), nullptr);
}

CUresult Device::copy(CUdeviceptr from, CUdeviceptr to) const {
  std::array<void*, 2> arguments = {&from, &to};
  return TRY(cuLaunchKernel, copy_, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments.data(), nullptr);
}

CUresult Device::fail_assertion() const {
  return TRY(cuLaunchKernel, assert_, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr);
}

CUresult Device::await(CUdeviceptr flag) const {
  std::array<void*, 1> arguments = {&flag};
  return TRY(cuLaunchKernel, await_, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments.data(), nullptr);
}

Gate::Gate(const Device& device) {
  void* flag = nullptr;
  CUdeviceptr on_device = 0;
  MUST(cuMemHostAlloc, &flag, sizeof *flag_, CU_MEMHOSTALLOC_DEVICEMAP);
  MUST(cuMemHostGetDevicePointer, &on_device, flag, 0);
  flag_ = static_cast<volatile uint32_t*>(flag);
  *flag_ = 0;
  check(device.await(on_device), "the launch that waits");
}

}  // namespace cudaguard::doctor
