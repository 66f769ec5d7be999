#include "shim/base/loaded_modules.hpp"

#include <link.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "shim/base/host_ranges.hpp"

namespace cudaguard {
namespace {

std::string build_id_in(const ElfW(Phdr) & segment, uint64_t bias) {
  const size_t alignment = std::max<size_t>(segment.p_align, 4);
  const auto aligned = [&](size_t size) { return (size + alignment - 1) / alignment * alignment; };
  const char* notes = reinterpret_cast<const char*>(bias + segment.p_vaddr);
  for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= segment.p_memsz;) {
    ElfW(Nhdr) note;
    std::memcpy(&note, notes + at, sizeof note);
    const size_t description = aligned(at + sizeof note + note.n_namesz);
    if (description + note.n_descsz > segment.p_memsz) break;
    if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 &&
        std::memcmp(notes + at + sizeof note, "GNU", 4) == 0) {
      return {notes + description, note.n_descsz};
    }
    at = aligned(description + note.n_descsz);
  }
  return {};
}

LoadedModule describe(const dl_phdr_info& info) {
  LoadedModule module{info.dlpi_name ? info.dlpi_name : "", "", info.dlpi_addr, ~uint64_t{0}, 0};
  for (const auto& segment : std::span(info.dlpi_phdr, info.dlpi_phnum)) {
    if (segment.p_type == PT_LOAD) {
      module.start = std::min(module.start, module.bias + segment.p_vaddr);
      module.end = std::max(module.end, module.bias + segment.p_vaddr + segment.p_memsz);
    } else if (segment.p_type == PT_NOTE && module.build_id.empty()) {
      module.build_id = build_id_in(segment, module.bias);
    }
  }
  return module;
}

}  // namespace

std::vector<LoadedModule> loaded_modules() {
  std::vector<LoadedModule> modules;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* out) noexcept {
        try {
          static_cast<std::vector<LoadedModule>*>(out)->push_back(describe(*info));
          return 0;
        } catch (const std::bad_alloc&) {
          return 1;  // An exception must not cross the loader while it holds its lock.
        }
      },
      &modules);
  return modules;
}

uint64_t module_generation() {
  uint64_t generation = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* out) {
        *static_cast<uint64_t*>(out) = info->dlpi_adds + info->dlpi_subs;
        return 1;
      },
      &generation);
  return generation;
}

bool is_in_read_only_segment(uint64_t address) {
  const auto holds_it = [](dl_phdr_info* info, size_t, void* wanted) {
    for (const auto& segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
      const uint64_t offset = *static_cast<uint64_t*>(wanted) - info->dlpi_addr - segment.p_vaddr;
      if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) == 0 && offset < segment.p_filesz)
        return 1;
    }
    return 0;
  };
  return dl_iterate_phdr(holds_it, &address) != 0;
}

std::string find_loaded_library(const std::string& prefix) {
  for (const LoadedModule& module : loaded_modules()) {
    if (module.path.compare(module.path.rfind('/') + 1, prefix.size(), prefix) == 0) {
      return module.path;
    }
  }
  return {};
}

std::string mapped_file(uint64_t address) {
  constexpr std::string_view kDeleted = " (deleted)";
  for (HostRange& range : read_host_ranges()) {
    if (address < range.record.start || address >= range.record.end) continue;
    if (range.name.ends_with(kDeleted)) range.name.resize(range.name.size() - kDeleted.size());
    return range.name;
  }
  return {};
}

std::string shim_path() { return mapped_file(reinterpret_cast<uint64_t>(&shim_path)); }

}  // namespace cudaguard
