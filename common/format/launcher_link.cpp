#include "common/format/launcher_link.hpp"

#include <algorithm>
#include <sstream>

namespace cudaguard {

std::vector<std::string> verdicts_in(const std::string& report) {
  constexpr std::string_view kTitle = "cudaguard: ";
  constexpr std::array kNoFindings = {"audit: ", "suppressed by ", "warning"};
  std::vector<std::string> verdicts;
  std::istringstream lines(report);
  bool is_in_verdict = false;
  for (std::string line; std::getline(lines, line);) {
    if (is_in_verdict && line.starts_with(' ')) {
      verdicts.back() += '\n' + line;
      continue;
    }
    is_in_verdict = line.starts_with(kTitle) && std::ranges::none_of(kNoFindings, [&](auto start) {
                      return line.substr(kTitle.size()).starts_with(start);
                    });
    if (is_in_verdict) verdicts.push_back(line.substr(kTitle.size()));
  }
  return verdicts;
}

std::string without_colour(std::string text) {
  for (size_t at = 0; (at = text.find("\x1b[", at)) != std::string::npos;) {
    text.erase(at, std::min(text.find('m', at), text.size()) - at + 1);
  }
  return text;
}

}  // namespace cudaguard
