// How far an overrun reaches, and which other buffers it hits.
#pragma once

#include "tools/report/diagnose/evidence.hpp"
#include "tools/report/replay/replayer.hpp"

namespace cudaguard::report {

/// Makes a replay's access out of bounds the verdict. The finding has its access, and its buffer if
/// the access left one.
void explain_overrun(const Evidence& evidence, const replay::Replay& replay, Finding& finding);

}  // namespace cudaguard::report
