#include "shim/state/kernels/kernel.hpp"

namespace cudaguard {
namespace {

constexpr size_t kMostExtraEntries = 16;

/// The buffer may be shorter than the declared parameters.
std::string packed_arguments(void** extra) {
  const char* buffer = nullptr;
  const size_t* size = nullptr;
  for (size_t i = 0; i < 2 * kMostExtraEntries && extra[i] != CU_LAUNCH_PARAM_END; i += 2) {
    if (extra[i] == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = static_cast<char*>(extra[i + 1]);
    if (extra[i] == CU_LAUNCH_PARAM_BUFFER_SIZE) size = static_cast<size_t*>(extra[i + 1]);
  }
  return buffer && size && *size <= kMostArgumentBytes ? std::string(buffer, *size) : std::string();
}

}  // namespace

std::string Kernel::arguments_of(const Launch& launch) const {
  if (!launch.parameters) return launch.extra ? packed_arguments(launch.extra) : std::string();
  std::string bytes(argument_bytes, '\0');
  for (size_t i = 0; layout && i < layout->size(); ++i) {
    const auto [offset, size] = (*layout)[i];
    if (!launch.parameters[i]) return bytes.substr(0, offset);
    if (size == sizeof(void*)) {
      // A copy of a constant size needs no call.
      std::memcpy(&bytes[offset], launch.parameters[i], sizeof(void*));
    } else {
      std::memcpy(&bytes[offset], launch.parameters[i], size);
    }
  }
  return bytes;
}

void Kernel::describe(const Launch& launch, log::Operation& operation) const {
  operation.record.grid = launch.grid;
  operation.record.block = launch.block;
  operation.record.shared_bytes = launch.shared_bytes;
  operation.tail = arguments_of(launch);
}

std::optional<log::Operation> Kernel::last_good() const {
  const std::lock_guard lock(mutex_);
  return last_good_;
}

void Kernel::set_last_good(const log::Operation& launch) {
  const std::lock_guard lock(mutex_);
  last_good_ = launch;
}

}  // namespace cudaguard
