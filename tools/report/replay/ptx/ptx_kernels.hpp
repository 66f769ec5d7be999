// Finds a kernel in a module's PTX, and decodes it.
#pragma once

#include "tools/ptx/module.hpp"
#include "tools/report/read/record_reader.hpp"
#include "tools/report/replay/engine/front_end.hpp"

namespace cudaguard::replay {

/// What it returns lives as long as it does.
class PtxKernels {
 public:
  /// Null unless the module's image has PTX with such a kernel. Throws ptx::Error if that cannot be
  /// read.
  const Code* find(std::string_view image, unsigned capability, const report::Symbol& symbol);

 private:
  const ptx::Module* parse(std::string_view image, unsigned capability, std::string_view must_hold);

  /// By the image's start and the capability, which chooses among its PTX.
  std::map<std::pair<const char*, unsigned>, std::unique_ptr<ptx::Module>> modules_;
  std::map<const ptx::Signature*, std::unique_ptr<Code>> kernels_;
};

}  // namespace cudaguard::replay
