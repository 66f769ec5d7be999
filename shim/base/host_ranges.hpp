// Which addresses are the host's own memory.
#pragma once

#include <string>
#include <vector>

#include "common/format/records.hpp"

namespace cudaguard {

struct HostRange {
  log::HostRangeRecord record{};
  std::string name;
};

/// The process's readable mappings, except the driver's. Device memory is reserved without access
/// rights, so it is not among them.
std::vector<HostRange> read_host_ranges();

/// The whole of a file in /proc, or nothing.
std::string read_proc_file(const char* path);

}  // namespace cudaguard
