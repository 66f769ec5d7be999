#include "tools/sim/runtime/registry.hpp"

#include <list>
#include <map>
#include <mutex>

#include "tools/sim/runtime/api.hpp"

namespace cudaguard::sim::runtime {
namespace {

struct Fatbin {
  const void* image = nullptr;
  CUlibrary library = nullptr;
  std::map<void**, const char*> managed;  ///< Where the host keeps each variable's address.
};

struct Symbol {
  Fatbin* fatbin = nullptr;
  const char* name = nullptr;
  CUkernel kernel = nullptr;
};

struct Registry {
  std::recursive_mutex mutex;
  std::list<Fatbin> fatbins;
  std::map<const void*, Symbol> kernels;  ///< By the address of their twin on the host.
  std::map<const void*, Symbol> variables;
  std::map<const void*, const void*> handles;  ///< To the twin on the host.
};

Registry& registry() {
  static auto& the_registry = *new Registry;
  return the_registry;
}

Fatbin* fatbin_of(void** handle) { return reinterpret_cast<Fatbin*>(handle); }

auto* unloader() { return DRIVER_FUNCTION("cuLibraryUnload", decltype(cuLibraryUnload)); }

CUlibrary library_of(Fatbin& fatbin) {
  if (fatbin.library) return fatbin.library;
  unloader();  // NVIDIA's runtime too resolves its entry points at the start, and none during
               // exit().
  as_internal_load([&] {
    DRIVER(cuLibraryLoadData, &fatbin.library, fatbin.image, nullptr, nullptr, 0, nullptr, nullptr,
           0);
  });
  return fatbin.library;
}

void find_variable(const void* host, CUdeviceptr& address, size_t& size) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().variables.find(host);
  require(found != registry().variables.end(), cudaErrorInvalidSymbol);
  CUlibrary library = library_of(*found->second.fatbin);
  as_internal_load(
      [&] { DRIVER(cuLibraryGetGlobal, &address, &size, library, found->second.name); });
}

void bind_managed_variables(Fatbin& fatbin) {
  use_context();
  const std::lock_guard lock(registry().mutex);
  CUlibrary library = library_of(fatbin);
  for (const auto& entry : fatbin.managed) {
    size_t size = 0;
    as_internal_load([&] {
      DRIVER(cuLibraryGetManaged, as_address(entry.first), &size, library, entry.second);
    });
    registry().variables[*entry.first] = {&fatbin, entry.second};
  }
}

}  // namespace

CUkernel kernel_of(const void* function) {
  const std::lock_guard lock(registry().mutex);
  if (registry().handles.contains(function))
    return static_cast<CUkernel>(const_cast<void*>(function));
  const auto found = registry().kernels.find(function);
  require(found != registry().kernels.end(), cudaErrorInvalidDeviceFunction);
  Symbol& symbol = found->second;
  if (!symbol.kernel) {
    CUlibrary library = library_of(*symbol.fatbin);
    as_internal_load([&] { DRIVER(cuLibraryGetKernel, &symbol.kernel, library, symbol.name); });
    registry().handles[symbol.kernel] = function;
  }
  return symbol.kernel;
}

CUfunction function_of(const void* host) {
  CUkernel kernel = kernel_of(host);
  CUfunction function = nullptr;
  as_internal_load([&] { DRIVER(cuKernelGetFunction, &function, kernel); });
  return function;
}

const void* host_function_of(CUkernel kernel) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().handles.find(kernel);
  return found == registry().handles.end() ? nullptr : found->second;
}

void** api::register_fatbin(void* image) {
  const std::lock_guard lock(registry().mutex);
  return reinterpret_cast<void**>(&registry().fatbins.emplace_back(Fatbin{image}));
}

void api::end_registration(void** /*handle*/) {}

void api::unregister_fatbin(void** handle) {
  const std::lock_guard lock(registry().mutex);
  const Fatbin* fatbin = fatbin_of(handle);
  const auto belongs = [&](const auto& entry) { return entry.second.fatbin == fatbin; };
  std::erase_if(registry().kernels, belongs);
  std::erase_if(registry().variables, belongs);
  if (fatbin->library) unloader()(fatbin->library);
  registry().fatbins.remove_if([&](const Fatbin& one) { return &one == fatbin; });
}

// These three take more parameters, which say nothing that the PTX does not.
void api::register_function(void** handle, const char* host, char* /*device*/, const char* name) {
  const std::lock_guard lock(registry().mutex);
  registry().kernels.try_emplace(host, Symbol{fatbin_of(handle), name});
}

void api::register_variable(void** handle, char* host, char* /*device*/, const char* name) {
  const std::lock_guard lock(registry().mutex);
  registry().variables[host] = {fatbin_of(handle), name};
}

void api::register_managed(void** handle, void** host, char* /*device*/, const char* name) {
  const std::lock_guard lock(registry().mutex);
  fatbin_of(handle)->managed[host] = name;
}

char api::initialize_module(void** handle) {
  const auto bind = [&] { return result_of([&] { bind_managed_variables(*fatbin_of(handle)); }); };
  return remember(false, bind) == cudaSuccess ? 1 : 0;
}

void api::symbol_address(void** pointer, const void* symbol) {
  size_t size = 0;
  find_variable(symbol, checked(as_address(pointer)), size);
}

void api::symbol_size(size_t* size, const void* symbol) {
  CUdeviceptr address = 0;
  find_variable(symbol, address, checked(size));
}

}  // namespace cudaguard::sim::runtime
