// This folder is a small program that `cudaguard doctor` runs. It tries the shim's assumptions
// about hardware on a real device, some of them with the shim's own kernels and staging buffer.
//
// Each probe runs in a process of its own, since most kill their context. It returns its answer,
// or throws std::runtime_error.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "shim/probes/device.hpp"

namespace cudaguard::doctor {

struct Probe {
  std::string_view name;
  /// `cupti` is the path of the library that the shim chose.
  std::string (*run)(const std::string& cupti);
};

/// Defects and correct programs, to be run under the guard.
std::span<const Probe> guarded_probes();
/// The same for work that the guard does not wait for: queues, graphs and hangs.
std::span<const Probe> unwaited_probes();
/// Questions about the device, the driver and CUPTI themselves.
std::span<const Probe> question_probes();
/// The same about progress marks and the shim's kernel.
std::span<const Probe> mark_probes();

/// The functions of runtime_probe.cu.
struct Runtime {
  Runtime();
  void (*launch_store)(unsigned long long word);
  int (*last_error)();
  CUresult (*set_device)(int ordinal);
};

}  // namespace cudaguard::doctor
