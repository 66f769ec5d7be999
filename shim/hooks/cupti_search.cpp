#include "shim/hooks/cupti_search.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "shim/base/loaded_modules.hpp"

namespace cudaguard {
namespace {

/// A Python package may start CUDA before PyTorch is imported. PyTorch would then be bound to the
/// copy that we load, so that had better be its own.
void add_python_folders(std::vector<std::string>& found) {
  const auto add = [&](const std::string& packages) {
    for (const char* below : {"nvidia/cu13/lib/", "nvidia/cuda_cupti/lib/"}) {
      if (std::find(found.begin(), found.end(), packages + below) == found.end())
        found.push_back(packages + below);
    }
  };
  for (const LoadedModule& module : loaded_modules()) {
    constexpr std::string_view kPackages = "-packages/";  // site- or dist-
    const size_t at = module.path.find(kPackages);
    if (at != std::string::npos) add(module.path.substr(0, at + kPackages.size()));
  }
  constexpr std::string_view kInWheel = "cudaguard/lib/libcudaguard.so";
  const std::string shim = shim_path();
  if (shim.ends_with(kInWheel)) add(shim.substr(0, shim.size() - kInWheel.size()));
}

/// A notebook's kernel often runs in a conda environment that was never activated.
void add_conda_environments(std::vector<std::string>& roots) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  for (fs::path path : {fs::read_symlink("/proc/self/exe", ignored), fs::path(shim_path())}) {
    while (path.has_relative_path() && !fs::is_directory(path / "conda-meta", ignored))
      path = path.parent_path();
    if (path.has_relative_path()) roots.push_back(path);
  }
}

/// Each ends in a slash, except for the empty one that stands for the loader's own search.
std::vector<std::string> folders() {
  std::vector<std::string> found;
  const std::string runtime = find_loaded_library("libcudart.so");
  if (!runtime.empty()) found.push_back(runtime.substr(0, runtime.rfind('/') + 1));
  add_python_folders(found);
  found.emplace_back();
  std::vector<std::string> toolkits;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"}) {
    const char* root = std::getenv(variable);
    if (root && *root) toolkits.emplace_back(root);
  }
  add_conda_environments(toolkits);
  toolkits.emplace_back("/usr/local/cuda");
  if (sizeof CUDAGUARD_TOOLKIT_ROOT > 1) toolkits.emplace_back(CUDAGUARD_TOOLKIT_ROOT);
  for (const std::string& root : toolkits) {
    for (const char* below : {"/extras/CUPTI/lib64/", "/lib64/", "/lib/"}) {
      found.push_back(root + below);
    }
  }
  return found;
}

}  // namespace

std::vector<std::string> cupti_candidates(int driver_version) {
  const std::string loaded = find_loaded_library("libcupti.so");
  if (!loaded.empty()) return {loaded};
  std::vector<std::string> candidates;
  for (const std::string& folder : folders()) {
    for (const int major : {13, 12}) {
      // An older CUPTI works on a newer driver, but not the reverse.
      if (driver_version == 0 || major <= driver_version / 1000) {
        candidates.push_back(folder + "libcupti.so." + std::to_string(major));
      }
    }
  }
  return candidates;
}

}  // namespace cudaguard
