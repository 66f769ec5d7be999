#include "shim/frameworks/torch/library.hpp"

#include <dlfcn.h>

#include <charconv>

#include "shim/base/host_ranges.hpp"
#include "shim/base/loaded_modules.hpp"

namespace cudaguard::torch {
namespace {

/// No call gives it without the GIL or a C++ ABI, but torch/version.py lies beside torch/_C.
std::string read_version() {
  constexpr std::string_view kAssignment = "\n__version__ = ";
  for (const LoadedModule& module : loaded_modules()) {
    const size_t folder = module.path.rfind("/torch/_C.");
    if (folder == std::string::npos) continue;
    const std::string text =
        "\n" + read_proc_file((module.path.substr(0, folder) + "/torch/version.py").c_str());
    const size_t found = text.find(kAssignment);
    if (found == std::string::npos) break;
    const size_t start = std::min(found + kAssignment.size() + 1, text.size());
    return text.substr(start, text.find_first_of("'\"\n", start) - start);
  }
  return {};
}

}  // namespace

int release_minor(std::string_view version) {
  version = version.substr(0, version.find('+'));
  int minor = 0;
  if (version.starts_with("2.") && version.find_first_not_of("0123456789.") == std::string::npos) {
    std::from_chars(version.begin() + 2, version.end(), minor);
  }
  return minor;
}

std::optional<Library> Library::find() {
  const std::string path = find_loaded_library("libtorch_cuda.so");
  Library library;
  // If another thread is still loading it, this waits.
  library.handle = path.empty() ? nullptr : dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (!library.handle) return std::nullopt;
  library.version = read_version();
  library.minor = release_minor(library.version);
  return library;
}

void* Library::look_up(const char* name) const { return dlsym(handle, name); }

}  // namespace cudaguard::torch
