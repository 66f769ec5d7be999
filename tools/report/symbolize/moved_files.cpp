#include "tools/report/symbolize/moved_files.hpp"

#include <utility>

#include "tools/report/symbolize/elf_file.hpp"

namespace cudaguard::report {

namespace fs = std::filesystem;

void MovedFiles::search_in(const fs::path& place, bool is_deep) {
  std::error_code ignored;
  unread_places_[fs::absolute(place.empty() ? "." : place, ignored).lexically_normal()] |= is_deep;
}

void MovedFiles::index(const fs::path& file) {
  const std::optional<ElfFile::Identity> found = ElfFile::identify(file);
  if (!found || found->build_id.empty()) return;
  // A stripped copy has the same build-id.
  if (found->has_lines || !paths_.contains(found->build_id)) paths_[found->build_id] = file;
}

std::optional<std::string> MovedFiles::find(const std::string& build_id) {
  if (build_id.empty()) return std::nullopt;
  // A log may lie among a data set's files.
  constexpr size_t kMostFilesBesideALog = 20'000;
  for (const auto& [place, is_deep] : std::exchange(unread_places_, {})) {
    index(place);
    std::error_code ignored;
    size_t files = 0;
    for (fs::recursive_directory_iterator
             next(place, fs::directory_options::skip_permission_denied, ignored),
         end;
         next != end && (is_deep || ++files <= kMostFilesBesideALog); next.increment(ignored)) {
      if (!is_deep) next.disable_recursion_pending();
      index(next->path());
    }
  }
  const auto found = paths_.find(build_id);
  return found == paths_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace cudaguard::report
