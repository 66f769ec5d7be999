// The ELF files that are loaded in this process.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cudaguard {

struct LoadedModule {
  std::string path;  ///< As the loader has it: maybe relative, and empty for the executable.
  std::string build_id;
  uint64_t bias = 0;
  uint64_t start = 0;
  uint64_t end = 0;

  bool contains(uint64_t address) const { return address >= start && address < end; }
};

std::vector<LoadedModule> loaded_modules();

/// Changes whenever a library is loaded or unloaded.
uint64_t module_generation();

bool is_in_read_only_segment(uint64_t address);

/// The path of the first loaded library whose file name starts with `prefix`, or nothing.
std::string find_loaded_library(const std::string& prefix);

/// The absolute path of the file that is mapped at `address`, whatever the working folder is now.
std::string mapped_file(uint64_t address);

/// The absolute path of libcudaguard.so itself.
std::string shim_path();

}  // namespace cudaguard
