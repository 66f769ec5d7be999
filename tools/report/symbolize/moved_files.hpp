// Finds a program or library that is no longer where the log says, by its build-id.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace cudaguard::report {

class MovedFiles {
 public:
  /// A file, or a folder. With `is_deep`, the folders below it count too.
  void search_in(const std::filesystem::path& place, bool is_deep);

  /// Its absolute path. A file without a build-id is never found, since another build of it would
  /// give wrong lines.
  std::optional<std::string> find(const std::string& build_id);

 private:
  void index(const std::filesystem::path& file);

  std::map<std::filesystem::path, bool> unread_places_;
  std::map<std::string, std::string> paths_;  ///< By build-id.
};

}  // namespace cudaguard::report
