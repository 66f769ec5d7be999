// Tells which data a replay lacked, and how the next run can keep it.
#pragma once

#include "tools/report/diagnose/evidence.hpp"
#include "tools/report/replay/replayer.hpp"

namespace cudaguard::report {

/// Adds to the status of a replay that met unknown data. It changes nothing if that data is of a
/// kind that no snapshot holds, such as an atomic's result. `launch` has its arguments.
void explain_lacking_data(const Evidence& evidence, const replay::Replay& replay,
                          const Operation& launch, ReplayStatus& status);

}  // namespace cudaguard::report
