// One executable or library, with its symbols and debugging information.
#pragma once

#include <elfutils/libdwfl.h>

#include <map>
#include <memory>
#include <optional>

#include "tools/report/symbolize/type_layout.hpp"

namespace cudaguard::report {

struct Frame {
  std::string function;
  std::string file;
  uint32_t line = 0;
  std::string module;
  uint64_t address = 0;  ///< In the module's file.
  bool is_python = false;
  uint64_t source_modified_ns = 0;  ///< Of a Python file, when it ran.
  std::string cell;                 ///< "In[3]", for a notebook's code, which is in no file.
  std::string cell_line;
};

/// Innermost first.
using Stack = std::vector<Frame>;

class ElfFile {
 public:
  /// From now on, the runtimes' frames get no lines: reading them takes longer than all else.
  static void hurry();

  struct Identity {
    std::string build_id;
    bool has_lines = false;
  };
  /// Empty unless it is a program or library.
  static std::optional<Identity> identify(const std::string& path);

  /// Throws std::runtime_error unless the file at `path` is the one that was running.
  ElfFile(const std::string& path, const std::string& build_id);

  const std::string& path() const { return path_; }

  /// The functions that are active at a return address: those inlined, then the real one.
  Stack frames_at(uint64_t return_address);

  /// The parameters of the host stub that nvcc made for this kernel, if it is in the same
  /// translation unit as the return address.
  std::optional<std::vector<TypeLayout>> stub_parameters(uint64_t return_address,
                                                         const std::string& kernel);

  // These live as long as the file is open. They are empty if it has no such bytes.
  /// From an address to the end of its segment.
  std::string_view bytes_at(uint64_t address);
  std::string_view section(std::string_view name);

 private:
  /// `module_` stays null if it cannot be read.
  explicit ElfFile(const std::string& path);
  std::string build_id() const;
  std::string_view slice(uint64_t offset, uint64_t size);
  Elf* elf();

  struct FunctionSymbol {
    uint64_t start;
    uint64_t size;
    const char* name;
  };

  struct Unit {
    Dwarf_Die die{};
    std::vector<Dwarf_Die> functions;  ///< Those with code.
    std::map<std::string, Dwarf_Die> stubs;
  };

  std::string symbol_at(uint64_t address);
  Unit* unit_at(uint64_t address);
  static void index(Unit& unit, Dwarf_Die parent, int depth);
  static std::vector<Dwarf_Die> scopes_at(const Unit& unit, uint64_t address);

  std::string path_;
  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_;
  Dwfl_Module* module_ = nullptr;
  Dwarf_Addr bias_ = 0;  ///< From the file's addresses to those of its debugging information.
  std::optional<std::vector<FunctionSymbol>> symbols_;
  std::map<void*, Unit> units_;
};

}  // namespace cudaguard::report
