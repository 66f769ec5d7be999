#include <link.h>

#include <array>
#include <filesystem>
#include <vector>

#include "shim/probes/probes.hpp"

namespace cudaguard::doctor {
namespace {

/// Large enough to have pages of its own, which its free unmaps.
constexpr size_t kLarge = 64U << 20;

std::string loaded_cupti() {
  std::string path;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* out) {
        const std::string_view name = info->dlpi_name;
        if (name.find("/libcupti.so") != std::string_view::npos)
          *static_cast<std::string*>(out) = name;
        return 0;
      },
      &path);
  return path;
}

std::string clean(const std::string& /*cupti*/) {
  const Device device;
  const CUdeviceptr word = device.allocate(4);
  int value = 0;
  check(device.store(word), "the launch");
  MUST(cuMemcpyDtoH, &value, word, sizeof value);
  MUST(cuMemFree, word);
  if (value != 1) throw std::runtime_error("the kernel's result is wrong");
  return loaded_cupti();
}

/// The second of three launches is guilty. Answers with what that one returned.
std::string fault(const std::string& /*cupti*/) {
  const Device device;
  const CUdeviceptr healthy = device.allocate(4);
  const CUdeviceptr freed = device.allocate(kLarge);
  check(device.store(freed), "the first launch");
  MUST(cuMemFree, freed);
  const CUresult result = device.store(freed);
  device.store(healthy);
  TRY(cuStreamSynchronize, nullptr);
  return std::to_string(result);
}

std::string values(const std::string& /*cupti*/) {
  const Device device;
  const CUdeviceptr word = device.allocate(4);
  check(device.store(word), "the first launch");
  device.copy(word, 0);
  return std::to_string(TRY(cuStreamSynchronize, nullptr));
}

std::string assertion(const std::string& /*cupti*/) {
  Device().fail_assertion();
  return std::to_string(TRY(cuStreamSynchronize, nullptr));
}

std::string overrun(const std::string& /*cupti*/) {
  const std::vector<char> source(101);
  const CUdeviceptr buffer = Device().allocate(100);
  return std::to_string(TRY(cuMemcpyHtoD, buffer, source.data(), source.size()));
}

std::string redzone(const std::string& /*cupti*/) {
  const Device device;
  return std::to_string(device.store(device.allocate(512) + 512));
}

/// Launches inside a global-mode capture, and beside it.
std::string capture(const std::string& /*cupti*/) {
  const Device device;
  const CUdeviceptr word = device.allocate(4);
  std::array<CUstream, 2> streams{};
  for (CUstream& stream : streams) MUST(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  check(device.store(word), "the first launch");
  MUST(cuStreamBeginCapture, streams[0], CU_STREAM_CAPTURE_MODE_GLOBAL);
  for (CUstream stream : streams) check(device.store(word, stream), "a launch during the capture");
  MUST(cuStreamEndCapture, streams[0], &graph);
  MUST(cuGraphInstantiateWithFlags, &executable, graph, 0);
  MUST(cuGraphLaunch, executable, streams[0]);
  MUST(cuStreamSynchronize, streams[0]);
  return {};
}

std::string runtime_fault(const std::string& /*cupti*/) {
  const Runtime runtime;
  runtime.launch_store(0);
  const int first = runtime.last_error();
  return "after a failing launch it gives " + std::to_string(first) + ", and then " +
         std::to_string(runtime.last_error());
}

/// Nothing but the runtime's own calls comes between a launch on one device and a fault on the
/// next.
std::string other_device(const std::string& /*cupti*/) {
  const Runtime runtime;
  CUdeviceptr word = 0;
  MUST(cuMemAlloc, &word, 4);
  runtime.launch_store(word);
  check(runtime.set_device(1), "cudaSetDevice");
  runtime.launch_store(0);
  return std::to_string(TRY(cuStreamSynchronize, nullptr));
}

constexpr auto kProbes = std::to_array<Probe>({
    {"clean", clean},
    {"fault", fault},
    {"values", values},
    {"assertion", assertion},
    {"overrun", overrun},
    {"redzone", redzone},
    {"capture", capture},
    {"runtime-fault", runtime_fault},
    {"other-device", other_device},
});

}  // namespace

Runtime::Runtime() {
  const std::string library =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("runtime_probe.so");
  launch_store = reinterpret_cast<decltype(launch_store)>(load_symbol(library, "launch_store"));
  last_error = reinterpret_cast<decltype(last_error)>(load_symbol(library, "last_error"));
  set_device = reinterpret_cast<decltype(set_device)>(load_symbol(library, "set_device"));
  const auto start = reinterpret_cast<CUresult (*)()>(load_symbol(library, "start_runtime"));
  check(start(), "starting the CUDA runtime");
}

std::span<const Probe> guarded_probes() { return kProbes; }

}  // namespace cudaguard::doctor
