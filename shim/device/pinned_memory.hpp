// Host memory that the device can write.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "shim/cuda/driver.hpp"
#include "shim/state/launches/mark_words.hpp"

namespace cudaguard {

/// A mapping of our own, since memory from the driver would vanish with its context.
class PinnedMemory {
 public:
  /// In the current context. Null if the driver refuses.
  static std::unique_ptr<PinnedMemory> pin(const Driver& driver, size_t size,
                                           bool for_all_contexts);

  PinnedMemory(char* bytes, size_t size, CUdeviceptr on_device)
      : bytes_(bytes), size_(size), on_device_(on_device) {}
  ~PinnedMemory();
  PinnedMemory(const PinnedMemory&) = delete;
  PinnedMemory& operator=(const PinnedMemory&) = delete;

  char* bytes() const { return bytes_; }
  /// False if only copies can reach it.
  bool is_mapped() const { return on_device_ != 0; }
  CUdeviceptr on_device(const void* place) const {
    return on_device_ + (static_cast<const char*>(place) - bytes_);
  }

 private:
  char* bytes_;
  size_t size_;
  CUdeviceptr on_device_;
};

}  // namespace cudaguard
