// Copies the file of suppressions into the log, so that every report on it hides the same findings.
#pragma once

#include "shim/state/recorder/recorder.hpp"

namespace cudaguard {

/// Warns of what is wrong with the file. Its good lines hold all the same.
void record_suppressions(Recorder& recorder, const std::string& path);

}  // namespace cudaguard
