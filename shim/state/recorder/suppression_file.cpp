#include "shim/state/recorder/suppression_file.hpp"

#include "common/format/suppressions.hpp"

namespace cudaguard {

void record_suppressions(Recorder& recorder, const std::string& path) {
  const ParsedSuppressions parsed = read_suppressions(path);
  for (const std::string& error : parsed.errors) recorder.warn(error + ". It is ignored.");
  if (parsed.rules.empty()) return;
  recorder.add_essential(log::SuppressionsRecord{static_cast<uint32_t>(path.size()), 0},
                         path + parsed.bytes);
}

}  // namespace cudaguard
