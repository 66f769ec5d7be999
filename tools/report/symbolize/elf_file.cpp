#include "tools/report/symbolize/elf_file.hpp"

#include <dwarf.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "tools/report/symbolize/dwarf.hpp"
#include "tools/report/symbolize/names.hpp"

namespace cudaguard::report {
namespace {

constexpr std::string_view kStubPrefix = "__device_stub_";
constexpr int kDeepestNesting = 64;
constexpr int kDeepestScope = 1024;

bool is_in_a_hurry = false;

/// The C library and the interpreter are in every stack, and never the user's own code.
bool is_runtime(const std::string& path) {
  const std::string name = std::filesystem::path(path).filename();
  return name.starts_with("libc.so") || name.starts_with("libstdc++.so") ||
         name.starts_with("python3") || name.starts_with("libpython3");
}

// For a file without a link, the standard search ends by loading a client for servers.
int find_debug_file(Dwfl_Module* module, void** data, const char* name, Dwarf_Addr base,
                    const char* file, const char* link, GElf_Word checksum, char** found) {
  if (is_in_a_hurry && (!link || is_runtime(name))) return -1;
  return dwfl_standard_find_debuginfo(module, data, name, base, file, link, checksum, found);
}

const Dwfl_Callbacks kCallbacks = {dwfl_build_id_find_elf, find_debug_file,
                                   dwfl_offline_section_address, nullptr};

/// Negative unless it is a plain ELF file. A log may name anything: a FIFO, a file of the kernel's
/// that claims to be empty and waits when it is read, or an archive, which libdw would unpack.
int open_elf(const std::string& path) {
  std::error_code error;
  if (std::filesystem::file_size(path, error) < sizeof(Elf64_Ehdr) || error) return -1;
  const int descriptor = open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  std::string start(SELFMAG, '\0');
  if (descriptor < 0 || (pread(descriptor, start.data(), SELFMAG, 0) > 0 && start == ELFMAG))
    return descriptor;
  close(descriptor);
  return -1;
}

bool covers(Dwarf_Die die, uint64_t address) { return dwarf_haspc(&die, address) == 1; }

std::string source_path(Dwarf_Die unit, const char* file) {
  if (!file) return {};
  return (std::filesystem::path(text_of(unit, DW_AT_comp_dir)) / file).lexically_normal();
}

/// Moves `frame` to the place from which `inlined` was called.
void step_out(Frame& frame, Dwarf_Die unit, Dwarf_Die inlined) {
  Dwarf_Files* files = nullptr;
  const std::optional<uint64_t> file = number_of(inlined, DW_AT_call_file);
  const bool known = file && dwarf_getsrcfiles(&unit, &files, nullptr) == 0;
  frame.file = source_path(unit, known ? dwarf_filesrc(files, *file, nullptr, nullptr) : nullptr);
  frame.line = number_of(inlined, DW_AT_call_line).value_or(0);
}

}  // namespace

void ElfFile::hurry() { is_in_a_hurry = true; }

ElfFile::ElfFile(const std::string& path)
    : path_(path), session_(dwfl_begin(&kCallbacks), dwfl_end) {
  if (const int descriptor = open_elf(path); descriptor >= 0) {
    module_ = dwfl_report_elf(session_.get(), path.c_str(), path.c_str(), descriptor, 0, true);
    if (!module_) close(descriptor);  // Else it is the module's.
  }
  dwfl_report_end(session_.get(), nullptr, nullptr);
}

ElfFile::ElfFile(const std::string& path, const std::string& build_id) : ElfFile(path) {
  if (!module_) throw std::runtime_error("can no longer be read");
  if (build_id != this->build_id())
    throw std::runtime_error("has changed since the run (its build-id differs)");
}

std::optional<ElfFile::Identity> ElfFile::identify(const std::string& path) {
  ElfFile file(path);
  // A file of debugging information alone has no code, and so no PTX.
  if (!file.module_ || file.section(".text").empty()) return std::nullopt;
  return Identity{file.build_id(), !file.section(".debug_line").empty()};
}

std::string ElfFile::build_id() const {
  const unsigned char* bits = nullptr;
  GElf_Addr note = 0;
  const int size = dwfl_module_build_id(module_, &bits, &note);
  return {bits, bits + std::max(size, 0)};
}

Elf* ElfFile::elf() {
  GElf_Addr bias = 0;
  return dwfl_module_getelf(module_, &bias);
}

std::string_view ElfFile::slice(uint64_t offset, uint64_t size) {
  size_t length = 0;
  const char* bytes = elf_rawfile(elf(), &length);
  return bytes && offset <= length ? std::string_view(bytes, length).substr(offset, size) : "";
}

std::string_view ElfFile::bytes_at(uint64_t address) {
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(elf(), i, &segment); ++i) {
    const uint64_t inside = address - segment.p_vaddr;
    if (segment.p_type == PT_LOAD && inside < segment.p_filesz)
      return slice(segment.p_offset + inside, segment.p_filesz - inside);
  }
  return {};
}

std::string_view ElfFile::section(std::string_view name) {
  size_t names = 0;
  elf_getshdrstrndx(elf(), &names);
  GElf_Shdr header;
  for (Elf_Scn* one = nullptr; (one = elf_nextscn(elf(), one)) && gelf_getshdr(one, &header);) {
    const char* found = elf_strptr(elf(), names, header.sh_name);
    if (found && found == name && header.sh_type != SHT_NOBITS)
      return slice(header.sh_offset, header.sh_size);
  }
  return {};
}

// dwfl_module_addrinfo would scan the whole table for each address.
std::string ElfFile::symbol_at(uint64_t address) {
  if (!symbols_) {
    symbols_.emplace();
    for (int i = 0, count = dwfl_module_getsymtab(module_); i < count; ++i) {
      GElf_Sym symbol;
      GElf_Addr start = 0;
      const char* name =
          dwfl_module_getsym_info(module_, i, &symbol, &start, nullptr, nullptr, nullptr);
      if (name && GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size > 0) {
        symbols_->push_back({start, symbol.st_size, name});
      }
    }
    std::stable_sort(symbols_->begin(), symbols_->end(),
                     [](const auto& a, const auto& b) { return a.start < b.start; });
  }
  auto found = std::upper_bound(symbols_->begin(), symbols_->end(), address,
                                [](uint64_t at, const auto& symbol) { return at < symbol.start; });
  if (found == symbols_->begin()) return {};
  --found;
  return address - found->start < found->size ? demangle(found->name) : "";
}

ElfFile::Unit* ElfFile::unit_at(uint64_t address) {
  if (is_in_a_hurry && is_runtime(path_)) return nullptr;
  Dwarf_Die* die = dwfl_module_addrdie(module_, address, &bias_);
  if (!die || !covers(*die, address - bias_)) {
    // Clang writes no table of address ranges.
    die = nullptr;
    while ((die = dwfl_module_nextcu(module_, die, &bias_)) && !covers(*die, address - bias_)) {
    }
  }
  if (!die) return nullptr;
  const auto [entry, added] = units_.try_emplace(die->addr, Unit{*die});
  if (added) index(entry->second, *die, 0);
  return &entry->second;
}

// A lambda's function is inside its enclosing function's entry but not inside its addresses, so
// the whole tree is walked.
void ElfFile::index(Unit& unit, Dwarf_Die parent, int depth) {
  if (depth > kDeepestNesting) return;
  for (Dwarf_Die die : children_of(parent)) {
    const int tag = dwarf_tag(&die);
    if (tag == DW_TAG_subprogram) {
      if (dwarf_hasattr(&die, DW_AT_low_pc) != 0 || dwarf_hasattr(&die, DW_AT_ranges) != 0) {
        unit.functions.push_back(die);
      }
      if (dwarf_hasattr(&die, DW_AT_name) != 0 && name_of(die).starts_with(kStubPrefix)) {
        unit.stubs.emplace(name_of(die), die);
      }
    }
    if (tag != DW_TAG_inlined_subroutine) index(unit, die, depth + 1);
  }
}

/// The function at an address and the ones inlined there, outermost first.
std::vector<Dwarf_Die> ElfFile::scopes_at(const Unit& unit, uint64_t address) {
  std::vector<Dwarf_Die> scopes;
  std::vector<Dwarf_Die> choices = unit.functions;
  for (int depth = 0; depth < kDeepestScope; ++depth) {
    const auto found = std::find_if(choices.begin(), choices.end(),
                                    [&](Dwarf_Die die) { return covers(die, address); });
    if (found == choices.end()) break;
    Dwarf_Die scope = *found;
    if (dwarf_tag(&scope) != DW_TAG_lexical_block) scopes.push_back(scope);
    choices = children_of(scope);
  }
  return scopes;
}

Stack ElfFile::frames_at(uint64_t return_address) {
  const uint64_t call = return_address - 1;
  Stack frames;
  Frame frame{.module = path_, .address = return_address};
  std::vector<Dwarf_Die> scopes;
  if (Unit* unit = unit_at(call)) {
    if (Dwarf_Line* row = dwarf_getsrc_die(&unit->die, call - bias_)) {
      int line = 0;
      dwarf_lineno(row, &line);
      frame.line = line;
      frame.file = source_path(unit->die, dwarf_linesrc(row, nullptr, nullptr));
    }
    for (scopes = scopes_at(*unit, call - bias_); scopes.size() > 1; scopes.pop_back()) {
      frame.function = demangle(text_of(scopes.back(), DW_AT_linkage_name));
      if (frame.function.empty()) frame.function = name_of(scopes.back());
      frames.push_back(frame);
      step_out(frame, unit->die, scopes.back());
    }
  }
  frame.function = symbol_at(call);
  if (frame.function.empty() && !scopes.empty()) frame.function = name_of(scopes.front());
  frames.push_back(frame);
  return frames;
}

std::optional<std::vector<TypeLayout>> ElfFile::stub_parameters(uint64_t return_address,
                                                                const std::string& kernel) {
  const Unit* unit = unit_at(return_address - 1);
  if (!unit) return std::nullopt;
  auto stub = unit->stubs.find(std::string(kStubPrefix) + kernel);
  // The stub of an extern "C" kernel has another name, but <<<>>> leaves it on the stack.
  for (const Dwarf_Die scope : scopes_at(*unit, return_address - 1 - bias_)) {
    if (stub == unit->stubs.end()) stub = unit->stubs.find(name_of(scope));
  }
  return stub == unit->stubs.end() ? std::nullopt : std::optional(parameter_layouts(stub->second));
}

}  // namespace cudaguard::report
