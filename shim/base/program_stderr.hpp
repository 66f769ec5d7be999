// The program's stderr may be closed, broken or full, and its number may be a data file's by now.
// Nothing here allocates or locks, so hidden_child.hpp can use it.
#pragma once

#include <string_view>

namespace cudaguard {

/// Whether descriptor 2 is the one that the program started with, or has clearly been redirected.
bool stderr_is_for_messages();

/// Raises no signal, and gives up on a reader that takes nothing for some seconds. Returns whether
/// all was written.
bool write_harmlessly(int descriptor, std::string_view text);

}  // namespace cudaguard
