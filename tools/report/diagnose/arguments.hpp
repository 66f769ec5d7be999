// Decodes a launch's argument bytes, and finds the pointers in them.
#pragma once

#include "tools/report/diagnose/evidence.hpp"

namespace cudaguard::report {

/// The bytes of an argument that may be a pointer.
inline constexpr uint64_t kWord = sizeof(uint64_t);

/// The driver gave each parameter's place, the kernel's name gives its type, and `layouts`, if
/// there are any, give its members. The launch's stack tells whose kernel it is. Empty if the bytes
/// were not recorded.
std::optional<std::vector<Argument>> decode_arguments(const Evidence& evidence,
                                                      const log::Operation& launch,
                                                      const Symbol& kernel,
                                                      const std::vector<TypeLayout>& layouts,
                                                      const Stack& stack);

/// The ends of a graph's copy or set, to be judged as a kernel's pointers are.
std::vector<Argument> ends_as_arguments(const Evidence& evidence, const Operation& transfer);

}  // namespace cudaguard::report
