// Redirects one library's calls to an imported function, and nobody else's.
#pragma once

#include <span>
#include <string_view>

namespace cudaguard {

struct ImportPatch {
  std::string_view symbol;
  void* replacement = nullptr;
};

/// Rewrites the global offset table of the library that holds `address`. Returns how many of its
/// slots were changed.
int patch_imports(const void* address, std::span<const ImportPatch> patches);

/// The same in every loaded library but the shim itself.
void patch_all_imports(std::span<const ImportPatch> patches);

/// Rewrites one pointer in a library's data, such as a slot of a table of virtual functions.
bool patch_pointer(void** slot, void* value);

}  // namespace cudaguard
