// Redirects one library's calls to an imported function, and nobody else's.
#pragma once

#include <functional>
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

struct Import {
  std::string_view importer;  ///< Its path. Empty for the executable.
  std::string_view symbol;
  /// What it is bound to, or would be bound to by its first call. Null if that cannot be told.
  void* target = nullptr;
};

/// Replaces each wanted import of each loaded library by what `exchange` returns, unless that is
/// null. Returns false, and does nothing, if another thread loads or unloads a library meanwhile.
bool exchange_imports(bool (*is_wanted)(std::string_view symbol),
                      const std::function<void*(const Import&)>& exchange);

/// Rewrites one pointer in a library's data, such as a slot of a table of virtual functions.
bool patch_pointer(void** slot, void* value);

}  // namespace cudaguard
