// The close look at a call that has an odd operand, or one whose address is in device memory.
#pragma once

#include "shim/checks/operands/library_call.hpp"
#include "shim/checks/operands/placement.hpp"

namespace cudaguard {

struct Examined {
  Standing standing = Standing::kFine;  ///< That of the worst operand.
  CUstream stream = nullptr;
  /// The worst operand, and then the others of its group that the call touches.
  std::vector<Operand> operands;
};

/// `context` is the calling thread's. It reads device memory only if that context is idle.
Examined examine_operands(const CheckTools& tools, Context& context, const LibraryCall& call);

}  // namespace cudaguard
