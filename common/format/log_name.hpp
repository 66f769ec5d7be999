// The names of log files.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace cudaguard {

/// Expands %p (process id), %h (host name), %r (rank, or 0), %q{VAR} and %%. Empty if the pattern
/// is malformed.
std::optional<std::string> expand_log_name(std::string_view pattern);

/// The name that a process takes when `path` is in use: "run.bin" becomes "run.4211.bin".
std::string sibling_log_name(std::string_view path, std::string_view suffix);

/// Whether `other` is a name that sibling_log_name() gives for `name`. Both are without a folder.
bool is_sibling_log_name(std::string_view name, std::string_view other);

}  // namespace cudaguard
