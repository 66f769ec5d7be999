#include "shim/state/kernels/kernel_types.hpp"

#include <cxxabi.h>

#include <cstdlib>
#include <memory>

#include "common/format/signature.hpp"

namespace cudaguard {
namespace {

ParameterType classify(const std::string& spelling) {
  ParameterType type{.kind = 'p', .spelling = spelling};
  if (log::is_pointer(spelling)) {
    const std::string_view pointee = log::pointee(spelling);
    type.scalar = log::scalar_spelled(pointee);
    type.points_to_const = log::points_to_const(spelling);
    type.points_to_indices =
        (log::is_integer(type.scalar) && pointee != "char") || log::is_pointer(pointee);
    return type;
  }
  type.scalar = log::scalar_spelled(log::unqualified(spelling));
  type.kind = log::is_integer(type.scalar)        ? 'n'
              : log::is_float(type.scalar)        ? 'f'
              : type.scalar == log::Scalar::kBool ? 'b'
                                                  : 's';
  return type;
}

}  // namespace

KernelTypes KernelTypes::of(const std::string& mangled_name, size_t count) {
  const std::unique_ptr<char, void (*)(void*)> demangled(
      mangled_name.starts_with("_Z")
          ? abi::__cxa_demangle(mangled_name.c_str(), nullptr, nullptr, nullptr)
          : nullptr,
      std::free);
  KernelTypes types{demangled ? demangled.get() : mangled_name, std::vector<ParameterType>(count)};
  const auto spellings = log::parameter_types(types.name);
  if (spellings && spellings->size() == count) {
    std::transform(spellings->begin(), spellings->end(), types.parameters.begin(), classify);
  }
  return types;
}

}  // namespace cudaguard
