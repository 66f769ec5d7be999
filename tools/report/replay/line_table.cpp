#include "tools/report/replay/line_table.hpp"

#include <elfutils/libdw.h>
#include <gelf.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

#include "common/library_headers.hpp"

namespace cudaguard::replay {
namespace {

struct Section {
  Elf_Scn* handle = nullptr;
  GElf_Shdr header{};
  std::string name;
};

std::vector<Section> sections_of(Elf* elf) {
  std::vector<Section> sections;
  size_t names = 0;
  if (elf_getshdrstrndx(elf, &names) != 0) return sections;
  for (Section one; (one.handle = elf_nextscn(elf, one.handle));) {
    const char* name = gelf_getshdr(one.handle, &one.header)
                           ? elf_strptr(elf, names, one.header.sh_name)
                           : nullptr;
    one.name = name ? name : "";
    sections.push_back(one);
  }
  return sections;
}

/// Fills in the addresses of the functions, which libdw would otherwise lay on top of each other.
void relocate(const Section& table, const Section& relocations, Elf_Data* symbols) {
  Elf_Data* bytes = elf_getdata(table.handle, nullptr);
  Elf_Data* entries = elf_getdata(relocations.handle, nullptr);
  for (int i = 0; bytes && bytes->d_buf && entries; ++i) {
    GElf_Rela entry{};
    if (GElf_Rel plain; gelf_getrel(entries, i, &plain)) {
      entry = {plain.r_offset, plain.r_info, 0};
    } else if (!gelf_getrela(entries, i, &entry)) {
      return;
    }
    GElf_Sym symbol;
    uint64_t address = 0;
    if (!gelf_getsym(symbols, static_cast<int>(GELF_R_SYM(entry.r_info)), &symbol) ||
        bytes->d_size < sizeof address || entry.r_offset > bytes->d_size - sizeof address)
      continue;
    address = table_address(symbol.st_shndx, symbol.st_value + entry.r_addend);
    std::memcpy(static_cast<char*>(bytes->d_buf) + entry.r_offset, &address, sizeof address);
  }
}

/// libdw reads only the section named .debug_line, so the wanted table is given that name.
bool present_table(Elf* elf, std::string_view name) {
  const std::vector<Section> sections = sections_of(elf);
  const auto named = [&](std::string_view wanted) {
    return std::ranges::find(sections, wanted, &Section::name);
  };
  const auto table = named(name);
  const auto usual = named(kSourceTable);
  const auto symbols = named(".symtab");
  if (table == sections.end() || usual == sections.end() || symbols == sections.end()) return false;
  for (const Section& one : sections) {
    const bool relocates = one.header.sh_type == SHT_RELA || one.header.sh_type == SHT_REL;
    if (relocates && one.header.sh_info == elf_ndxscn(table->handle))
      relocate(*table, one, elf_getdata(symbols->handle, nullptr));
  }
  const auto rename = [](Section section, const Section& like) {
    section.header.sh_name = like.header.sh_name;
    return gelf_update_shdr(section.handle, &section.header) != 0;
  };
  return rename(*table, *usual) && rename(*usual, *table);
}

/// The path as the original PTX spelt it. ptxas takes the last backslash of an escaped file name,
/// such as "pr\303\274fung.cu", for the end of the folder, and libdw puts a slash there.
std::string path_of(Dwarf_Line* row) {
  const char* joined = dwarf_linesrc(row, nullptr, nullptr);
  std::string path = joined ? joined : "";
  constexpr size_t kEscape = 4;
  const size_t slash = path.rfind('/');
  // That backslash starts one of the later bytes of a character, which are \200 to \277.
  if (slash != std::string::npos && slash >= kEscape && path[slash - kEscape] == '\\' &&
      path[slash + 1] == '2' && path.find_first_not_of("01234567", slash + 1) >= slash + kEscape)
    path[slash] = '\\';
  return path;
}

void add_rows(Dwarf_Lines* lines, size_t count, LineTable& table) {
  std::map<const Dwarf_Line*, size_t> positions;
  for (size_t i = 0; i < count; ++i) positions[dwarf_onesrcline(lines, i)] = i;
  std::vector<SourcePlace> function;  // The rows of the current one.
  for (size_t i = 0; i < count; ++i) {
    Dwarf_Line* row = dwarf_onesrcline(lines, i);
    Dwarf_Addr address = 0;
    bool is_end = false;
    SourcePlace place{path_of(row)};
    dwarf_lineaddr(row, &address);
    dwarf_lineno(row, &place.line);
    dwarf_lineendsequence(row, &is_end);
    // The line that calls atomicAdd says more than the one inside it. NVIDIA counts the row of the
    // call from the function's first, where libdw counts from the table's first.
    const auto call = positions.find(dwarf_linecontext(lines, row));
    const bool is_librarys =
        is_library_header(place.file) || place.file.find("/triton/language/") != std::string::npos;
    if (is_librarys && call != positions.end() && call->second < function.size())
      place = function[call->second];
    function.push_back(place);
    table[address] = is_end ? SourcePlace() : place;
    if (is_end) function.clear();
  }
}

}  // namespace

LineTable read_line_table(std::string cubin, std::string_view name) {
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, int (*)(Elf*)> elf(elf_memory(cubin.data(), cubin.size()), elf_end);
  if (!elf || !present_table(elf.get(), name)) return {};
  const std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf(
      dwarf_begin_elf(elf.get(), DWARF_C_READ, nullptr), dwarf_end);
  LineTable table;
  Dwarf_CU* unit = nullptr;
  Dwarf_Lines* lines = nullptr;
  size_t count = 0;
  for (Dwarf_Off at = 0; dwarf && dwarf_next_lines(dwarf.get(), at, &at, &unit, nullptr, nullptr,
                                                   &lines, &count) == 0;) {
    add_rows(lines, count, table);
  }
  return table;
}

}  // namespace cudaguard::replay
