#include "shim/base/import_patch.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "shim/base/loaded_modules.hpp"
#include "shim/base/locks.hpp"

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
  // Another thread must not protect the page again in between.
  static FastMutex mutex;
  const std::lock_guard lock(mutex);
  if (mprotect(start, page_size, PROT_READ | PROT_WRITE) != 0) return false;
  std::atomic_ref(*reinterpret_cast<void**>(slot)).store(value);
  if (read_only) mprotect(start, page_size, PROT_READ);
  return true;
}

/// Calls `visit` with the address and the symbol's index of each slot that holds a function.
template <class Visit>
void for_each_slot(const Library& library, int64_t table_tag, int64_t size_tag, Visit visit) {
  const auto* relocations = library.table<Elf64_Rela>(table_tag);
  if (!relocations || !library.table<char>(DT_SYMTAB) || !library.table<char>(DT_STRTAB)) return;
  const std::span all(relocations, library.dynamic_value(size_tag) / sizeof(Elf64_Rela));
  const size_t without_symbols = table_tag == DT_RELA ? library.dynamic_value(DT_RELACOUNT) : 0;
  for (const Elf64_Rela& relocation : all.subspan(std::min(without_symbols, all.size()))) {
    const uint32_t type = ELF64_R_TYPE(relocation.r_info);
    if (type == kJumpSlot || type == kDataSlot)
      visit(library.bias + relocation.r_offset, ELF64_R_SYM(relocation.r_info));
  }
}

int patch_table(const Library& library, int64_t table_tag, int64_t size_tag,
                std::span<const ImportPatch> patches) {
  const auto* symbols = library.table<Elf64_Sym>(DT_SYMTAB);
  const auto* names = library.table<char>(DT_STRTAB);
  int changed = 0;
  for_each_slot(library, table_tag, size_tag, [&](uint64_t slot, size_t symbol) {
    const std::string_view name = names + symbols[symbol].st_name;
    for (const ImportPatch& patch : patches) {
      if (patch.symbol == name && store(library, slot, patch.replacement)) ++changed;
    }
  });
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

using IsWanted = bool (*)(std::string_view symbol);

/// A library's imports come before the symbols that its hash table has.
bool may_import(const Library& library, IsWanted is_wanted) {
  const auto* hash = library.table<uint32_t>(DT_GNU_HASH);
  const auto* symbols = library.table<Elf64_Sym>(DT_SYMTAB);
  const auto* names = library.table<char>(DT_STRTAB);
  if (!hash || !symbols || !names) return true;
  return std::any_of(symbols, symbols + hash[1],
                     [&](const Elf64_Sym& symbol) { return is_wanted(names + symbol.st_name); });
}

/// One slot of a global offset table. It has copies, since its library may be unloaded at any time.
struct Slot {
  std::string importer;
  std::string symbol;
  uint64_t address = 0;
  void* value = nullptr;
  bool is_bound = true;  ///< Until its first call, a slot points to a stub in its own library.
  std::string version;   ///< Empty if any will do.
  std::string provider;  ///< The library that is to have this version.
};

void read_version(const Library& library, size_t symbol, Slot& slot) {
  const auto* versions = library.table<Elf64_Half>(DT_VERSYM);
  const auto* names = library.table<char>(DT_STRTAB);
  const char* next = versions ? library.table<char>(DT_VERNEED) : nullptr;
  for (uint64_t files = next ? library.dynamic_value(DT_VERNEEDNUM) : 0; files > 0; --files) {
    const auto& file = *reinterpret_cast<const Elf64_Verneed*>(next);
    const char* entry = next + file.vn_aux;
    for (int left = file.vn_cnt; left > 0; --left) {
      const auto& version = *reinterpret_cast<const Elf64_Vernaux*>(entry);
      if (version.vna_other == (versions[symbol] & 0x7fff)) {
        slot.version = names + version.vna_name;
        slot.provider = names + file.vn_file;
      }
      entry += version.vna_next;
    }
    next += file.vn_next;
  }
}

/// The loader's lock keeps each library from being unloaded meanwhile, so `visit` must not call the
/// loader.
void for_each_library(std::function<void(const Library&, const char* path)> visit) {
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* argument) noexcept {
        try {
          (*static_cast<decltype(visit)*>(argument))(
              {0, info->dlpi_addr, {info->dlpi_phdr, info->dlpi_phnum}}, info->dlpi_name);
          return 0;
        } catch (const std::bad_alloc&) {
          return 1;  // An exception must not cross the loader while it holds its lock.
        }
      },
      &visit);
}

void* value_of(uint64_t slot) { return std::atomic_ref(*reinterpret_cast<void**>(slot)).load(); }

std::vector<Slot> find_slots(IsWanted is_wanted) {
  std::vector<Slot> slots;
  for_each_library([&](const Library& library, const char* path) {
    // An executable also hashes the imports whose address it takes.
    if (path[0] != '\0' && !may_import(library, is_wanted)) return;
    const auto* symbols = library.table<Elf64_Sym>(DT_SYMTAB);
    const auto* names = library.table<char>(DT_STRTAB);
    const auto visit = [&](uint64_t address, size_t symbol) {
      const char* name = names + symbols[symbol].st_name;
      if (symbols[symbol].st_shndx != SHN_UNDEF || !is_wanted(name)) return;
      Slot& slot = slots.emplace_back(Slot{path, name, address, value_of(address)});
      slot.is_bound = !library.segment_at(reinterpret_cast<uint64_t>(slot.value), PT_LOAD);
      read_version(library, symbol, slot);
    };
    for_each_slot(library, DT_JMPREL, DT_PLTRELSZ, visit);
    for_each_slot(library, DT_RELA, DT_RELASZ, visit);
  });
  return slots;
}

bool is_unversioned(void* function) {
  Dl_info place{};
  const Elf64_Sym* symbol = nullptr;
  dladdr1(function, &place, reinterpret_cast<void**>(const_cast<Elf64_Sym**>(&symbol)),
          RTLD_DL_SYMENT);
  const std::optional<Library> library = library_at(function);
  if (!library || !symbol) return true;
  const auto* versions = library->table<Elf64_Half>(DT_VERSYM);
  return !versions || versions[symbol - library->table<Elf64_Sym>(DT_SYMTAB)] <= VER_NDX_GLOBAL;
}

/// As the loader binds an import: the global scope comes first, and there a definition without a
/// version, such as a preloaded tool's, serves for any version. The importer itself is not opened,
/// since that would run its constructors if they are still to come.
void* resolve(const Slot& slot) {
  const char* name = slot.symbol.c_str();
  void* found = dlsym(RTLD_DEFAULT, name);
  if (slot.version.empty() || (found && is_unversioned(found))) return found;
  found = dlvsym(RTLD_DEFAULT, name, slot.version.c_str());
  void* provider = found ? nullptr : dlopen(slot.provider.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (!provider) return found;
  found = dlvsym(provider, name, slot.version.c_str());
  dlclose(provider);
  return found;
}

}  // namespace

int patch_imports(const void* address, std::span<const ImportPatch> patches) {
  const std::optional<Library> library = library_at(address);
  if (!library) return 0;
  return patch_table(*library, DT_JMPREL, DT_PLTRELSZ, patches) +
         patch_table(*library, DT_RELA, DT_RELASZ, patches);
}

// The largest libraries have a million relocations of data, which would take too long to search.
void patch_all_imports(std::span<const ImportPatch> patches) {
  for_each_library([&](const Library& library, const char* /*path*/) {
    if (library.segment_at(reinterpret_cast<uint64_t>(&patch_all_imports), PT_LOAD)) return;
    patch_table(library, DT_JMPREL, DT_PLTRELSZ, patches);
    if (library.dynamic_value(DT_RELASZ) <= kMostBytesSearched)
      patch_table(library, DT_RELA, DT_RELASZ, patches);
  });
}

bool exchange_imports(IsWanted is_wanted, const std::function<void*(const Import&)>& exchange) {
  // A library is listed before it is relocated. Any lookup waits for a thread that is loading one.
  const uint64_t generation = module_generation();
  [[maybe_unused]] const void* any = dlsym(RTLD_DEFAULT, "dlopen");
  const std::vector<Slot> slots = find_slots(is_wanted);
  if (module_generation() != generation) return false;
  for (const Slot& slot : slots) {
    void* target = slot.is_bound ? slot.value : resolve(slot);
    if (slot.is_bound && !target) continue;  // A weak import.
    void* replacement = exchange({slot.importer, slot.symbol, target});
    if (!replacement || replacement == target) continue;
    for_each_library([&](const Library& library, const char* path) {
      if (path != slot.importer || !library.segment_at(slot.address, PT_LOAD)) return;
      if (void* now = value_of(slot.address); now == slot.value || now == target)
        store(library, slot.address, replacement);
    });
  }
  dlerror();  // The program is not to hear of these lookups.
  return true;
}

bool patch_pointer(void** slot, void* value) {
  const std::optional<Library> library = library_at(slot);
  return library && store(*library, reinterpret_cast<uint64_t>(slot), value);
}

}  // namespace cudaguard
