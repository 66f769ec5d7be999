// Numbers and paths as the tools print them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace cudaguard {

/// "1,234"
inline std::string grouped(uint64_t number) {
  std::string digits = std::to_string(number);
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, ",");
  return digits;
}

/// "1 launch", "1,234 launches"
inline std::string counted(uint64_t count, std::string_view noun) {
  const char* ending = count == 1 ? "" : noun.ends_with("ch") || noun.ends_with('s') ? "es" : "s";
  return grouped(count) + ' ' + std::string(noun) + ending;
}

inline std::string quoted_for_shell(const std::string& word) {
  if (!word.empty() && word.find_first_of(" \"'$&*;<>?()[]{}|\\`!#~\n\t") == std::string::npos)
    return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + "'";
}

/// A path as the user would type it in a shell, in the current folder.
inline std::string as_typed(const std::string& path) {
  std::error_code ignored;
  std::string shown =
      std::filesystem::path(path).lexically_proximate(std::filesystem::current_path(ignored));
  if (shown.starts_with("..") || shown.starts_with('-')) shown = path;
  return quoted_for_shell(shown);
}

}  // namespace cudaguard
