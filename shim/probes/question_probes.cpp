#include <cupti.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <functional>
#include <thread>
#include <utility>

#include "shim/probes/probes.hpp"

namespace cudaguard::doctor {
namespace {

using namespace std::chrono_literals;
using std::to_string;

std::string describe_device(const std::string& /*cupti*/) {
  MUST(cuInit, 0);
  const auto attribute = [](CUdevice_attribute which) {
    int value = 0;
    MUST(cuDeviceGetAttribute, &value, which, 0);
    return value;
  };
  std::array<char, 256> name{};
  int count = 0;
  int version = 0;
  MUST(cuDeviceGetName, name.data(), name.size() - 1, 0);
  MUST(cuDeviceGetCount, &count);
  MUST(cuDriverGetVersion, &version);
  return std::string(name.data()) + " (1 of " + to_string(count) + "), compute capability " +
         to_string(attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)) + "." +
         to_string(attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)) + ", driver for CUDA " +
         to_string(version / 1000) + "." + to_string(version % 1000 / 10) +
         (attribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS) != 0 ? ", reads pageable memory"
                                                                     : "");
}

using Listener = std::function<void(std::string_view call, const CUpti_CallbackData& data)>;

/// Calls `listener`, which must outlive all driver calls, on entry to each but its own.
void listen(const std::string& cupti, Listener& listener) {
  const auto callback = [](void* user, CUpti_CallbackDomain, CUpti_CallbackId, const void* raw) {
    thread_local bool inside = false;
    const auto& data = *static_cast<const CUpti_CallbackData*>(raw);
    if (data.callbackSite != CUPTI_API_ENTER || std::exchange(inside, true)) return;
    (*static_cast<Listener*>(user))(data.functionName, data);
    inside = false;
  };
  CUpti_SubscriberHandle subscriber = nullptr;
  if (cupti.empty() ||
      DOCTOR_FUNCTION(cupti, cuptiSubscribe)(&subscriber, callback, &listener) != CUPTI_SUCCESS ||
      DOCTOR_FUNCTION(cupti, cuptiEnableDomain)(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API) !=
          CUPTI_SUCCESS) {
    throw std::runtime_error("CUPTI is not available");
  }
}

/// Has the runtime launch a kernel, and returns what `listener` made of the driver calls.
std::string hear_runtime(const std::string& cupti,
                         std::string (*hear)(std::string_view, const CUpti_CallbackData&)) {
  static auto& heard = *new std::string;
  static auto& listener = *new Listener([hear](auto call, const auto& data) {
    if (heard.empty()) heard = hear(call, data);
  });
  listen(cupti, listener);
  const Runtime runtime;
  CUdeviceptr word = 0;
  MUST(cuMemAlloc, &word, 4);
  runtime.launch_store(word);
  MUST(cuStreamSynchronize, nullptr);
  return heard.empty() ? "no such call was reported" : heard;
}

std::string runtime_handles(const std::string& cupti) {
  return hear_runtime(cupti, [](std::string_view call, const CUpti_CallbackData& data) {
    if (call != "cuLaunchKernel") return std::string();
    const auto ask = [&](const char* query) {
      const char* name = nullptr;
      const auto function =
          reinterpret_cast<CUresult (*)(const char**, void*)>(load_symbol("libcuda.so.1", query));
      return std::string(query) + " gives " +
             to_string(function(&name,
                                static_cast<const cuLaunchKernel_params*>(data.functionParams)->f));
    };
    return ask("cuFuncGetName") + ", " + ask("cuKernelGetName") +
           (data.symbolName ? "" : ", symbolName is null");
  });
}

std::string runtime_loads(const std::string& cupti) {
  return hear_runtime(cupti, [](std::string_view call, const CUpti_CallbackData& /*data*/) {
    return call.starts_with("cuLibraryLoad") || call.starts_with("cuModuleLoad")
               ? "as " + std::string(call)
               : "";
  });
}

std::string runtime_contexts(const std::string& cupti) {
  return hear_runtime(cupti, [](std::string_view call, const CUpti_CallbackData& /*data*/) {
    return std::string(call == "cuDevicePrimaryCtxRetain" ? "comes from a call that is seen" : "");
  });
}

/// Says whether the driver compiles PTX, without which no other probe can run.
std::string compile(const std::string& /*cupti*/) {
  const Device device;
  return {};
}

std::string calls_in_callback(const std::string& cupti) {
  static const Device device;
  static const CUdeviceptr words = device.allocate(8);
  static auto& answer = *new std::string("no launch was reported");
  static auto& listener =
      *new Listener([](std::string_view call, const CUpti_CallbackData& /*data*/) {
        if (call != "cuLaunchKernel") return;
        answer = "a query gives " + to_string(TRY(cuStreamQuery, nullptr));
        answer += ", a copy " + to_string(TRY(cuMemcpyDtoDAsync, words, words + 4, 4, nullptr));
        answer += ", a launch " + to_string(device.store(words));
      });
  listen(cupti, listener);
  check(device.store(words), "the launch");
  MUST(cuStreamSynchronize, nullptr);
  return answer;
}

std::string assertion_output(const std::string& /*cupti*/) {
  static std::atomic<pid_t> stdio_thread{0};
  const Device device;
  const int raw_output = memfd_create("stderr", 0);
  dup2(raw_output, STDERR_FILENO);
  const auto note_thread = [](void*, const char*, size_t size) -> ssize_t {
    stdio_thread = gettid();
    return static_cast<ssize_t>(size);
  };
  stderr = fopencookie(nullptr, "w", {nullptr, note_thread, nullptr, nullptr});
  setvbuf(stderr, nullptr, _IONBF, 0);

  const std::array<std::pair<const char*, std::function<void()>>, 4> steps = {{
      {"before any call", [] { std::this_thread::sleep_for(1s); }},
      {"in a query", [] { TRY(cuStreamQuery, nullptr); }},
      {"in a sync", [] { TRY(cuStreamSynchronize, nullptr); }},
      {"after the sync", [] { std::this_thread::sleep_for(1s); }},
  }};
  check(device.fail_assertion(), "the launch");
  for (const auto& [when, step] : steps) {
    step();
    if (lseek(raw_output, 0, SEEK_END) > 0) return std::string(when) + ", to the descriptor";
    if (stdio_thread == 0) continue;
    return std::string(when) + ", through stdio, on " +
           (stdio_thread == gettid() ? "the caller's" : "another") + " thread";
  }
  return "never";
}

constexpr auto kProbes = std::to_array<Probe>({
    {"device", describe_device},
    {"compile", compile},
    {"runtime-contexts", runtime_contexts},
    {"runtime-handles", runtime_handles},
    {"runtime-loads", runtime_loads},
    {"callback-calls", calls_in_callback},
    {"assertion-output", assertion_output},
});

}  // namespace

std::span<const Probe> question_probes() { return kProbes; }

}  // namespace cudaguard::doctor
