// The copy of PyTorch that this process has loaded. The shim is built without its headers.
#pragma once

#include <optional>
#include <string>

namespace cudaguard::torch {

struct Library {
  /// Empty unless a CUDA build is loaded.
  static std::optional<Library> find();

  /// One of its exported symbols, by its mangled name, or null.
  template <class T>
  T* symbol(const char* name) const {
    return reinterpret_cast<T*>(look_up(name));
  }

  /// "PyTorch 2.10.0"
  std::string label() const { return version.empty() ? "this PyTorch" : "PyTorch " + version; }

  void* handle = nullptr;  ///< Of libtorch_cuda, through which the other parts are found.
  std::string version;     ///< Empty without the Python package.
  int minor = 0;           ///< Zero unless it is a release of version 2.

 private:
  void* look_up(const char* name) const;
};

/// The minor number in "2.10.0+cu128". Zero for another major version or a development build.
int release_minor(std::string_view version);

}  // namespace cudaguard::torch
