#include "common/format/log_name.hpp"

#include <unistd.h>

#include <cstdlib>

#include "common/format/job.hpp"

namespace cudaguard {
namespace {

size_t extension_start(std::string_view path) {
  const size_t name = path.rfind('/') + 1;  // npos + 1 is 0
  const size_t dot = path.rfind('.');
  return dot == std::string_view::npos || dot <= name ? path.size() : dot;
}

}  // namespace

std::optional<std::string> expand_log_name(std::string_view pattern) {
  std::string name;
  while (!pattern.empty()) {
    size_t length = 2;
    if (pattern[0] != '%') {
      name += pattern[0];
      length = 1;
    } else if (pattern.starts_with("%%")) {
      name += '%';
    } else if (pattern.starts_with("%p")) {
      name += std::to_string(getpid());
    } else if (pattern.starts_with("%h")) {
      name += host_name();
    } else if (pattern.starts_with("%r")) {
      name += std::to_string(place_in_job().value_or(JobPlace()).rank);
    } else if (pattern.starts_with("%q{") && pattern.find('}') != std::string_view::npos) {
      length = pattern.find('}') + 1;
      const char* value = std::getenv(std::string(pattern.substr(3, length - 4)).c_str());
      name += value ? value : "";
    } else {
      return std::nullopt;
    }
    pattern.remove_prefix(length);
  }
  return name;
}

std::string sibling_log_name(std::string_view path, std::string_view suffix) {
  return std::string(path).insert(extension_start(path), "." + std::string(suffix));
}

bool is_sibling_log_name(std::string_view name, std::string_view other) {
  const size_t stem = extension_start(name);
  if (other.size() < name.size() + 2) return false;
  const std::string_view suffix = other.substr(stem + 1, other.size() - name.size() - 1);
  return suffix.find_first_not_of("0123456789-") == std::string_view::npos &&
         sibling_log_name(name, suffix) == other;
}

}  // namespace cudaguard
