// A context on the first device, with the probes' kernels. It links nothing of NVIDIA's, and ships
// its kernels as PTX, so that it needs only the driver.
#pragma once

#include <cuda.h>

#include <string>

namespace cudaguard::doctor {

/// Throws std::runtime_error.
void* load_symbol(const std::string& library, const char* name);
void check(CUresult result, const char* call);

// The name is expanded first, so that it means the variant that the header declares.
#define DOCTOR_TEXT(name) #name
#define DOCTOR_FUNCTION(library, name) \
  reinterpret_cast<decltype(&name)>(::cudaguard::doctor::load_symbol(library, DOCTOR_TEXT(name)))
#define TRY(name, ...) DOCTOR_FUNCTION("libcuda.so.1", name)(__VA_ARGS__)
#define MUST(name, ...) ::cudaguard::doctor::check(TRY(name, __VA_ARGS__), #name)

class Device {
 public:
  Device();

  CUdeviceptr allocate(size_t size) const;
  /// Stores 1 in a word.
  CUresult store(CUdeviceptr word, CUstream stream = nullptr) const;
  /// Copies a word.
  CUresult copy(CUdeviceptr from, CUdeviceptr to) const;
  /// Asserts "probe" in one thread.
  CUresult fail_assertion() const;
  /// Spins while a word is zero.
  CUresult await(CUdeviceptr flag) const;

  /// The kernel of store(), for a graph's node.
  CUfunction store_kernel() const { return store_; }

 private:
  CUfunction store_ = nullptr;
  CUfunction copy_ = nullptr;
  CUfunction await_ = nullptr;
  CUfunction assert_ = nullptr;
};

/// Holds the default stream up with a kernel, until it is opened.
class Gate {
 public:
  explicit Gate(const Device& device);
  void open() const { *flag_ = 1; }

 private:
  volatile uint32_t* flag_ = nullptr;
};

}  // namespace cudaguard::doctor
