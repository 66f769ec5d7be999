#include "tools/report/replay/ptx/cubin_lines.hpp"

#include <fmt/format.h>

#include <sstream>

#include "tools/report/replay/line_table.hpp"

namespace cudaguard::replay {
namespace {

constexpr std::string_view kPtxTable = ".nv_debug_line_sass";

/// By the line of the PTX, from 1.
std::map<int, SourcePlace> places_of_ptx_lines(std::string_view cubin) {
  const LineTable source = read_line_table(std::string(cubin), kSourceTable);
  std::map<int, SourcePlace> places;
  for (const auto& [address, in_ptx] : read_line_table(std::string(cubin), kPtxTable)) {
    const auto behind = source.upper_bound(address);
    if (in_ptx.line > 0 && behind != source.begin() && std::prev(behind)->second.line > 0)
      places.emplace(in_ptx.line, std::prev(behind)->second);
  }
  return places;
}

/// A directive may stand only between statements, and a call takes several lines.
bool is_whole_statement(std::string_view line, std::string_view line_before) {
  return line.ends_with(';') && !line.starts_with('.') && !line_before.empty() &&
         std::string_view(";:{}").find(line_before.back()) != std::string_view::npos;
}

}  // namespace

std::string with_source_lines(const std::string& ptx, std::string_view cubin) {
  const std::map<int, SourcePlace> places = places_of_ptx_lines(cubin);
  if (places.empty()) return ptx;
  std::map<std::string, size_t> files;
  std::string text;
  std::string before;
  std::istringstream lines(ptx);
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    const auto place = places.find(++number);
    line.erase(line.find_last_not_of(" \t") + 1);
    if (place != places.end() && is_whole_statement(line, before)) {
      const size_t file = files.emplace(place->second.file, files.size() + 1).first->second;
      text += fmt::format(".loc {} {} 0 {} .loc 0 0 0\n", file, place->second.line, line);
    } else {
      text += line + '\n';
    }
    if (!line.empty()) before = line;
  }
  for (const auto& [path, file] : files) text += fmt::format(".file {} \"{}\"\n", file, path);
  return text;
}

}  // namespace cudaguard::replay
