// The functions that stand in front of cuBLAS's. None is exported: a wrapper is bound to one
// function of one library, and handed out in exchange for that function's address. So a process may
// hold several versions of cuBLAS, and one that has none does not seem to have any.
#pragma once

#include <string_view>

#include "shim/checks/operands/operands.hpp"

namespace cudaguard::cublas {

bool has_wrapper(std::string_view name);

/// The wrapper for the function that is at `address`, whose library then stays loaded. An address
/// that is a wrapper's is returned as it is. Null if that library is no cuBLAS, or one too many.
/// Call it through the gate.
void* wrapper_for(std::string_view name, void* address);

/// Until it is set, the wrappers only pass their calls on.
inline std::atomic<Operands*> check_of_wrappers{nullptr};

}  // namespace cudaguard::cublas
