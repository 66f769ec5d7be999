#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "shim/log/record_writer.hpp"
#include "tools/report/read/record_reader.hpp"

namespace cudaguard {

inline std::string contents_of(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

inline std::string scratch_path() {
  return std::filesystem::temp_directory_path() / ("cudaguard-test-" + std::to_string(now_ns()));
}

/// A log in a temporary file.
struct ScratchLog {
  ScratchLog() = default;
  ~ScratchLog() { writer.file().remove(); }
  ScratchLog(const ScratchLog&) = delete;
  ScratchLog& operator=(const ScratchLog&) = delete;

  std::string bytes() { return contents_of(writer.file().path()); }
  report::ProcessLog read() { return report::read_log(writer.file().path()); }

  log::RecordWriter writer{scratch_path(), 1};
};

}  // namespace cudaguard
