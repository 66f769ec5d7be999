// Finds the code of a recorded launch: its PTX where there is some, and else its machine code.
#pragma once

#include "tools/report/replay/engine/engine.hpp"
#include "tools/report/replay/machine/machine_kernels.hpp"
#include "tools/report/replay/ptx/ptx_kernels.hpp"
#include "tools/report/symbolize/symbolizer.hpp"

namespace cudaguard::replay {

/// Why a launch has no code for a replay. Only one of the two is set.
struct Lack {
  std::string reason;
  std::string obstacle;     ///< There is code, but it cannot be read.
  bool is_curable = false;  ///< The reason is a missing or broken nvdisasm.
};

/// What it returns lives as long as it does.
class DeviceCode {
 public:
  struct Found {
    const Code* code = nullptr;
    MachineKernels::Kernel* unlisted = nullptr;  ///< It has no code until it is listed.
    Lack lack;
  };

  explicit DeviceCode(report::Symbolizer& symbolizer) : symbolizer_(symbolizer) {}

  Found find(const report::ProcessLog& process, const log::OperationRecord& launch,
             Deadline deadline);
  /// Runs nvdisasm, which takes a second or more.
  void list(Found& found, const report::ProcessLog& process);

 private:
  std::vector<std::string_view> images_for(const report::ProcessLog& process,
                                           const log::OperationRecord& launch);
  bool is_nvidias(const report::ProcessLog& process, const log::OperationRecord& launch,
                  const std::string& kernel);

  report::Symbolizer& symbolizer_;
  PtxKernels ptx_;
  MachineKernels machine_;
};

}  // namespace cudaguard::replay
