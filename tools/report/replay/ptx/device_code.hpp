// Finds and decodes the PTX of a recorded launch.
#pragma once

#include "tools/ptx/module.hpp"
#include "tools/report/replay/engine/engine.hpp"
#include "tools/report/symbolize/symbolizer.hpp"

namespace cudaguard::replay {

/// What it returns lives as long as it does.
class DeviceCode {
 public:
  explicit DeviceCode(report::Symbolizer& symbolizer) : symbolizer_(symbolizer) {}

  /// Null if there is no PTX. Throws ptx::Error if that is damaged.
  const Code* kernel_of(const report::ProcessLog& process, const log::OperationRecord& launch,
                        Deadline deadline);

 private:
  const ptx::Module* parse(std::string_view image, unsigned capability,
                           std::string_view must_hold = {});
  const ptx::Module* search_stack(const report::ProcessLog& process, log::StackId stack,
                                  const std::string& kernel, unsigned capability,
                                  Deadline deadline);

  report::Symbolizer& symbolizer_;
  /// By the image's start and the capability, which chooses among its PTX.
  std::map<std::pair<const char*, unsigned>, std::unique_ptr<ptx::Module>> modules_;
  std::map<const ptx::Signature*, std::unique_ptr<Code>> kernels_;
};

}  // namespace cudaguard::replay
