// Steers PyTorch away from what the simulated device lacks, by standing in for a few of its
// functions. Nothing calls these in a process without PyTorch.
#include <dlfcn.h>

#include <cstdlib>
#include <string_view>

#include "tools/sim/settings.hpp"

#define LIBRARY_SYMBOL "_ZN2at14DynamicLibrary3symEPKc"

namespace cudaguard::sim::torch {

// The getters of at::Context. Without cuDNN and the fused attention kernels, PyTorch uses its
// plain kernels.
bool uses_cudnn() asm("_ZNK2at7Context16userEnabledCuDNNEv");
bool uses_cudnn_attention() asm("_ZNK2at7Context19userEnabledCuDNNSDPEv");
bool uses_efficient_attention() asm("_ZNK2at7Context26userEnabledMemEfficientSDPEv");
bool uses_flash_attention() asm("_ZNK2at7Context19userEnabledFlashSDPEv");
/// Expandable segments would ask NVML, which the simulated device lacks.
bool has_fabric() asm("_ZN3c104cuda17get_fabric_accessEa");
/// at::DynamicLibrary::sym, through which PyTorch reaches NVRTC.
void* library_symbol(void* library, const char* name) asm(LIBRARY_SYMBOL);

bool uses_cudnn() { return false; }
bool uses_cudnn_attention() { return false; }
bool uses_efficient_attention() { return false; }
bool uses_flash_attention() { return false; }
bool has_fabric() { return false; }

/// An operator that is compiled at run time gets its PTX where it asks for its cubin.
void* library_symbol(void* library, const char* name) {
  static void* const own = [] {
    void* torch = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
    return dlsym(torch ? torch : RTLD_NEXT, LIBRARY_SYMBOL);
  }();
  if (!own) {
    complain("PyTorch's at::DynamicLibrary::sym was not found");
    std::abort();
  }
  if (std::string_view(name) == "nvrtcGetCUBIN") name = "nvrtcGetPTX";
  if (std::string_view(name) == "nvrtcGetCUBINSize") name = "nvrtcGetPTXSize";
  return reinterpret_cast<decltype(&library_symbol)>(own)(library, name);
}

}  // namespace cudaguard::sim::torch
