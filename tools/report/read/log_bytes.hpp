// From a name to the bytes of a log. The name may be anything's, and the file may change meanwhile.
#pragma once

#include <filesystem>
#include <optional>
#include <stdexcept>

#include "common/format/records.hpp"

namespace cudaguard::report {

/// The text is one line for the user, and names the file.
class UnusableLog : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline constexpr std::string_view kStandardInput = "-";

/// Reads a file or a pipe, up to the largest size of a log, or only the start of what is none.
/// Throws UnusableLog.
std::string read_log_bytes(const std::filesystem::path& path);

/// Empty unless it is a plain file that starts as a log does.
std::optional<log::FileHeader> peek_header(const std::filesystem::path& path);

}  // namespace cudaguard::report
