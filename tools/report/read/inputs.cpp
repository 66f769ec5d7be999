#include "tools/report/read/inputs.hpp"

#include <set>

#include "common/format/log_name.hpp"

namespace cudaguard::report {
namespace {

namespace fs = std::filesystem;

class Collector {
 public:
  explicit Collector(const InputLimits& limits) : limits_(limits) {}

  void add(const fs::path& path) {
    std::error_code ignored;
    if (path != kStandardInput && fs::is_directory(path, ignored)) return add_folder(path);
    if (!add_file(path) || path == kStandardInput) return;
    const uint64_t started = inputs_.logs.back().header.started_ns;
    const auto [folder, is_new] = folders_.try_emplace(path.parent_path());
    if (is_new) folder->second = files_in(path.parent_path());
    for (const fs::path& other : folder->second) {
      if (!is_sibling_log_name(path.filename().native(), other.filename().native())) continue;
      attempt([&] {
        const auto header = peek_header(other);
        if (header && header->started_ns >= started) add_file(other);
      });
    }
  }

  Inputs take() {
    if (left_out_ > 0) {
      inputs_.errors.push_back(std::to_string(left_out_) +
                               " more logs were not read: one report takes at most " +
                               std::to_string(limits_.logs) + " logs and " +
                               std::to_string(limits_.bytes_of_logs >> 20) + " MiB of records");
    }
    std::stable_sort(inputs_.logs.begin(), inputs_.logs.end(), [](const auto& a, const auto& b) {
      return a.header.started_ns < b.header.started_ns;
    });
    return std::move(inputs_);
  }

 private:
  static std::set<fs::path> files_in(const fs::path& folder) {
    std::set<fs::path> files;
    std::error_code ignored;
    for (fs::directory_iterator entry(folder.empty() ? "." : folder, ignored), end; entry != end;
         entry.increment(ignored)) {
      files.insert(folder / entry->path().filename());
    }
    return files;
  }

  template <class Body>
  bool attempt(Body body) {
    try {
      body();
      return true;
    } catch (const UnusableLog& error) {
      inputs_.errors.emplace_back(error.what());
      return false;
    }
  }

  bool add_file(const fs::path& path) {
    std::error_code ignored;
    if (!seen_.insert(fs::weakly_canonical(path, ignored)).second) return false;
    if (inputs_.logs.size() >= limits_.logs || bytes_ >= limits_.bytes_of_logs) {
      ++left_out_;
      return false;
    }
    if (!attempt([&] { inputs_.logs.push_back(read_log(path)); })) return false;
    ProcessLog& log = inputs_.logs.back();
    bytes_ += log.record_bytes;
    if (const size_t dropped = drop_incidents_past(log, limits_.descriptions_of_one_log)) {
      inputs_.errors.push_back(log.path + ": the last " + std::to_string(dropped) +
                               " findings are left out, as they are too many for one report; "
                               "--incident NUMBER prints any one");
    }
    return true;
  }

  void add_folder(const fs::path& folder) {
    bool any = false;
    for (const fs::path& file : files_in(folder)) {
      attempt([&] {
        if (!peek_header(file)) return;
        add_file(file);
        any = true;
      });
    }
    if (!any)
      inputs_.errors.push_back(folder.string() + ": there is no cudaguard log in this folder");
  }

  const InputLimits& limits_;
  Inputs inputs_;
  uint64_t bytes_ = 0;
  size_t left_out_ = 0;
  std::map<fs::path, std::set<fs::path>> folders_;
  std::set<fs::path> seen_;
};

}  // namespace

Inputs read_inputs(const std::vector<std::string>& names, const InputLimits& limits) {
  Collector collector(limits);
  for (const std::string& name : names) collector.add(name);
  return collector.take();
}

}  // namespace cudaguard::report
