// A cubin's tables from machine code to lines.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace cudaguard::replay {

/// The table of the source's lines.
inline constexpr std::string_view kSourceTable = ".debug_line";

struct SourcePlace {
  std::string file;
  int line = 0;  ///< Zero where the table has none, and behind a function's end.
};

/// Every function of a cubin starts at address 0. Here each section has addresses of its own.
constexpr uint64_t table_address(uint64_t section, uint64_t offset) {
  return (section << 32) + offset;
}

/// Each place holds from its address up to the next.
using LineTable = std::map<uint64_t, SourcePlace>;

/// `name` is that of the table's section. The table is empty if it cannot be read.
LineTable read_line_table(std::string cubin, std::string_view name);

}  // namespace cudaguard::replay
