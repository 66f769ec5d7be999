#include "shim/state/python/cells.hpp"

#include <atomic>
#include <map>
#include <set>
#include <string_view>

namespace cudaguard::python {
namespace {

constexpr size_t kLongestLine = 256;

struct Cell {
  std::string name;
  std::string text;
  std::set<uint32_t> recorded;
};

struct Cells {
  std::mutex mutex;
  std::map<std::string, Cell> by_file;
};

std::atomic<uint64_t> added_count{0};

Cells& cells() {
  static Cells& all = *new Cells;
  return all;
}

std::string_view line_of(std::string_view text, uint32_t number) {
  for (; number > 1; --number) {
    const size_t end = text.find('\n');
    if (end == std::string_view::npos) return {};
    text.remove_prefix(end + 1);
  }
  return text.substr(0, std::min(text.find('\n'), kLongestLine));
}

}  // namespace

void add_cell(const std::string& file, const std::string& name, const std::string& text) {
  const std::lock_guard lock(cells().mutex);
  cells().by_file[file] = {name, text, {}};
  ++added_count;
}

uint64_t cells_added() { return added_count; }

void record_cell_line(log::RecordWriter& writer, const std::string& file, uint32_t line) {
  const std::lock_guard lock(cells().mutex);
  const auto found = cells().by_file.find(file);
  if (found == cells().by_file.end() || !found->second.recorded.insert(line).second) return;
  const Cell& cell = found->second;
  const std::string tail = file + '\0' + cell.name + '\0' + std::string(line_of(cell.text, line));
  writer.append_values(log::RecordView::of(log::CellLineRecord{line, 0}, tail));
}

}  // namespace cudaguard::python
