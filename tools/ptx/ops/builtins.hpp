// The functions that the driver supplies to device code: printf, assert, malloc and free.
#pragma once

#include "tools/ptx/instruction.hpp"

namespace cudaguard::ptx {

struct Builtin {
  std::string_view name;
  size_t arguments;
  Role role;
  Handler run;
};

/// The one that this call means. Throws Error for any other function.
const Builtin& find_builtin(std::string_view name, const CallInfo& call);

}  // namespace cudaguard::ptx
