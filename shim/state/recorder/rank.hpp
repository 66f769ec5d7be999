// Records the process's place in a job of many, and whether it fails.
#pragma once

#include "shim/state/recorder/recorder.hpp"

namespace cudaguard {

/// Once. Does nothing outside a job.
void record_rank(Recorder& recorder);

}  // namespace cudaguard
