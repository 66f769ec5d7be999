#include "common/format/signature.hpp"

namespace cudaguard::log {
namespace {

/// With its qualifiers.
std::string_view qualified_pointee(std::string_view type) {
  type = unqualified(type);
  return type.ends_with('*') || type.ends_with('&') ? type.substr(0, type.size() - 1) : "";
}

}  // namespace

int nesting_change(char c) {
  if (c == '(' || c == '<' || c == '[' || c == '{') return 1;
  return c == ')' || c == '>' || c == ']' || c == '}' ? -1 : 0;
}

size_t parameters_start(std::string_view function) {
  const size_t close = function.rfind(')');
  if (close == std::string_view::npos ||
      function.find_first_of(":>", close) != std::string_view::npos) {
    return std::string_view::npos;
  }
  int depth = 0;
  for (size_t at = close + 1; at-- > 0;) {
    if (function[at] == ')') ++depth;
    if (function[at] == '(' && --depth == 0) return at;
  }
  return std::string_view::npos;
}

std::optional<std::vector<std::string>> parameter_types(std::string_view function) {
  const size_t start = parameters_start(function);
  if (start == std::string_view::npos) return std::nullopt;
  const std::string_view list = function.substr(start + 1, function.rfind(')') - start - 1);
  std::vector<std::string> types(list.empty() ? 0 : 1);
  int depth = 0;
  for (const char c : list) {
    depth += nesting_change(c);
    if (c == ',' && depth == 0) {
      types.emplace_back();
    } else if (c != ' ' || !types.back().empty()) {
      types.back() += c;
    }
  }
  return types;
}

std::string_view unqualified(std::string_view type) {
  for (const std::string_view qualifier : {" restrict", " volatile", " const"}) {
    if (type.ends_with(qualifier)) type.remove_suffix(qualifier.size());
  }
  return type;
}

bool is_pointer(std::string_view type) {
  type = unqualified(type);
  return type.ends_with('*') || type.ends_with('&') ||
         (type.ends_with(']') && type.find("(*)") != std::string_view::npos);
}

std::string_view pointee(std::string_view type) { return unqualified(qualified_pointee(type)); }

bool points_to_const(std::string_view type) { return qualified_pointee(type).ends_with(" const"); }

}  // namespace cudaguard::log
