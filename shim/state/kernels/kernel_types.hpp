// What a kernel's mangled name says of its parameters.
#pragma once

#include <string>
#include <vector>

#include "common/format/scalars.hpp"

namespace cudaguard {

struct ParameterType {
  /// 'p' a pointer, 'n' an integer, 'b' a bool, 'f' a float, 's' anything else, '?' unknown.
  char kind = '?';
  log::Scalar scalar = log::Scalar::kUnknown;  ///< Its own, or its pointee's.
  bool points_to_const = false;
  bool points_to_indices = false;  ///< To integers, other than raw bytes, or to pointers.
  std::string spelling;

  bool holds_only_pointers() const {
    return kind == 'p' || spelling.starts_with("std::array<char*");
  }
};

struct KernelTypes {
  /// If the name does not give exactly `count` parameters, all are unknown.
  static KernelTypes of(const std::string& mangled_name, size_t count);

  std::string name;  ///< Demangled.
  std::vector<ParameterType> parameters;
};

}  // namespace cudaguard
