// Finds a kernel in the cubin that the device ran, and has nvdisasm list it.
#pragma once

#include "tools/report/read/record_reader.hpp"
#include "tools/report/replay/engine/front_end.hpp"
#include "tools/report/replay/machine/kernel_image.hpp"

namespace cudaguard::replay {

/// What it returns lives as long as it does.
class MachineKernels {
 public:
  struct Kernel {
    std::string_view cubin;
    std::optional<machine::KernelImage> image;  ///< Until it has been listed.
    std::unique_ptr<Code> code;
    std::string problem;  ///< Why nvdisasm gave no code.
  };

  /// Null unless the module's image has machine code for this device, with such a kernel. Throws
  /// ptx::Error if the image is damaged.
  Kernel* find(std::string_view module, unsigned capability, const report::Symbol& symbol);

  /// Gives the kernel its code or its problem. nvdisasm is slow to start, so it also lists other
  /// kernels that were found.
  void list(Kernel& kernel, const report::ProcessLog& process);

 private:
  struct Cubin {
    explicit Cubin(std::string contents) : bytes(std::move(contents)) {}

    std::string bytes;
    ptx::Cubin file{bytes};
  };

  void list_together(const std::vector<Kernel*>& kernels, const report::ProcessLog& process);

  /// By the image's start and the capability.
  std::map<std::pair<const char*, unsigned>, std::unique_ptr<Cubin>> cubins_;
  std::map<std::pair<const Cubin*, std::string>, Kernel> kernels_;
  std::string lasting_problem_;  ///< An nvdisasm that has hung or crashed is not run again.
};

}  // namespace cudaguard::replay
