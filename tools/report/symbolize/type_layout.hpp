// What a kernel's parameter holds, from the debugging information of the host's code.
#pragma once

#include <elfutils/libdw.h>

#include <string>
#include <vector>

#include "common/format/scalars.hpp"

namespace cudaguard::report {

struct Field {
  enum Kind {
    kPointer,
    kOpaque,  ///< Wide integers, bytes and unions, which may hold an address in disguise.
  };
  Kind kind = kOpaque;
  uint64_t offset = 0;
  uint64_t size = 0;
  std::string path;           ///< ".rows[2].data"; empty for the parameter itself.
  uint64_t pointee_size = 0;  ///< Zero for void and for incomplete types.
  log::Scalar pointee = log::Scalar::kUnknown;
};

struct TypeLayout {
  std::string name;
  uint64_t size = 0;          ///< Zero if the type is incomplete.
  std::vector<Field> fields;  ///< Padding, floats and narrow integers are left out.
};

/// One for each parameter of the function. A reference stands for what it refers to, which is how
/// nvcc's stubs take structs.
std::vector<TypeLayout> parameter_layouts(Dwarf_Die function);

}  // namespace cudaguard::report
