#include "shim/base/import_patch.hpp"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <optional>

namespace cudaguard {
namespace {

#if defined(__x86_64__)
constexpr uint32_t kJumpSlot = R_X86_64_JUMP_SLOT;
constexpr uint32_t kDataSlot = R_X86_64_GLOB_DAT;
#elif defined(__aarch64__)
constexpr uint32_t kJumpSlot = R_AARCH64_JUMP_SLOT;
constexpr uint32_t kDataSlot = R_AARCH64_GLOB_DAT;
#endif

constexpr uint64_t kMostBytesSearched = 2U << 20;

struct Library {
  uint64_t wanted = 0;
  uint64_t bias = 0;
  std::span<const Elf64_Phdr> segments;

  const Elf64_Phdr* segment_at(uint64_t address, uint32_t type) const {
    for (const Elf64_Phdr& segment : segments) {
      if (segment.p_type == type && address - bias - segment.p_vaddr < segment.p_memsz) {
        return &segment;
      }
    }
    return nullptr;
  }

  uint64_t dynamic_value(int64_t tag) const {
    for (const Elf64_Phdr& segment : segments) {
      if (segment.p_type != PT_DYNAMIC) continue;
      for (const auto* entry = reinterpret_cast<const Elf64_Dyn*>(bias + segment.p_vaddr);
           entry->d_tag != DT_NULL; ++entry) {
        if (entry->d_tag == tag) return entry->d_un.d_val;
      }
    }
    return 0;
  }

  /// The loader has added the bias already, unless the dynamic section is read-only.
  template <class T>
  const T* table(int64_t tag) const {
    const uint64_t value = dynamic_value(tag);
    return reinterpret_cast<const T*>(value != 0 && value < bias ? value + bias : value);
  }
};

bool store(const Library& library, uint64_t slot, void* value) {
  const Elf64_Phdr* loaded = library.segment_at(slot, PT_LOAD);
  if (!loaded || (loaded->p_flags & PF_W) == 0) return false;
  const auto page_size = static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  const uint64_t page = slot & -page_size;
  // The loader protects only the pages that end inside the RELRO segment.
  const bool read_only = library.segment_at(page + page_size - 1, PT_GNU_RELRO) != nullptr;
  void* start = reinterpret_cast<void*>(page);
  if (mprotect(start, page_size, PROT_READ | PROT_WRITE) != 0) return false;
  std::atomic_ref(*reinterpret_cast<void**>(slot)).store(value);
  if (read_only) mprotect(start, page_size, PROT_READ);
  return true;
}

int patch_table(const Library& library, int64_t table_tag, int64_t size_tag,
                std::span<const ImportPatch> patches) {
  const auto* symbols = library.table<Elf64_Sym>(DT_SYMTAB);
  const auto* names = library.table<char>(DT_STRTAB);
  const auto* relocations = library.table<Elf64_Rela>(table_tag);
  if (!symbols || !names || !relocations) return 0;
  int changed = 0;
  for (const Elf64_Rela& relocation :
       std::span(relocations, library.dynamic_value(size_tag) / sizeof(Elf64_Rela))) {
    const uint32_t type = ELF64_R_TYPE(relocation.r_info);
    if (type != kJumpSlot && type != kDataSlot) continue;
    const std::string_view name = names + symbols[ELF64_R_SYM(relocation.r_info)].st_name;
    for (const ImportPatch& patch : patches) {
      if (patch.symbol == name &&
          store(library, library.bias + relocation.r_offset, patch.replacement)) {
        ++changed;
      }
    }
  }
  return changed;
}

std::optional<Library> library_at(const void* address) {
  Library library{reinterpret_cast<uint64_t>(address), 0, {}};
  const int found = dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* out) {
        auto& candidate = *static_cast<Library*>(out);
        candidate.bias = info->dlpi_addr;
        candidate.segments = {info->dlpi_phdr, info->dlpi_phnum};
        return candidate.segment_at(candidate.wanted, PT_LOAD) ? 1 : 0;
      },
      &library);
  return found != 0 ? std::optional(library) : std::nullopt;
}

}  // namespace

int patch_imports(const void* address, std::span<const ImportPatch> patches) {
  const std::optional<Library> library = library_at(address);
  if (!library) return 0;
  return patch_table(*library, DT_JMPREL, DT_PLTRELSZ, patches) +
         patch_table(*library, DT_RELA, DT_RELASZ, patches);
}

// The loader's lock keeps each library from being unloaded meanwhile. The largest libraries have a
// million relocations of data, which would take too long to search.
void patch_all_imports(std::span<const ImportPatch> patches) {
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* argument) {
        const auto& all = *static_cast<std::span<const ImportPatch>*>(argument);
        const Library library{0, info->dlpi_addr, {info->dlpi_phdr, info->dlpi_phnum}};
        if (library.segment_at(reinterpret_cast<uint64_t>(&patch_all_imports), PT_LOAD)) return 0;
        patch_table(library, DT_JMPREL, DT_PLTRELSZ, all);
        if (library.dynamic_value(DT_RELASZ) <= kMostBytesSearched)
          patch_table(library, DT_RELA, DT_RELASZ, all);
        return 0;
      },
      &patches);
}

bool patch_pointer(void** slot, void* value) {
  const std::optional<Library> library = library_at(slot);
  return library && store(*library, reinterpret_cast<uint64_t>(slot), value);
}

}  // namespace cudaguard
