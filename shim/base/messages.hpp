// What the shim tells the user and the launcher.
#pragma once

#include <string>
#include <string_view>

#include "shim/base/mailbox.hpp"

namespace cudaguard {

/// Prints "cudaguard: TEXT" on stderr, or posts it to the mailbox, with control characters escaped.
/// Returns whether that was possible.
bool say(std::string_view text, MessageKind kind = MessageKind::kNote);

/// A stderr that is closed, reused, broken or full does no harm. Returns whether all was written.
bool write_to_stderr(std::string_view text);

/// Says that CUDA ran without the guard, to both.
void say_unwatched(std::string_view reason);

}  // namespace cudaguard
