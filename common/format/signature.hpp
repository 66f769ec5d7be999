// The parameters in a kernel's demangled name.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cudaguard::log {

/// 1 for a bracket of any kind that opens, -1 for one that closes.
int nesting_change(char c);

/// Where the last pair of parentheses opens. Only qualifiers may follow it.
size_t parameters_start(std::string_view function);

/// The types between a function's parentheses. Empty if it has no parentheses.
std::optional<std::vector<std::string>> parameter_types(std::string_view function);

std::string_view unqualified(std::string_view type);

/// A reference counts as one.
bool is_pointer(std::string_view type);

/// "float" for "float const* restrict". Empty for a type that is no pointer.
std::string_view pointee(std::string_view type);
bool points_to_const(std::string_view type);

}  // namespace cudaguard::log
