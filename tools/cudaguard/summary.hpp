// The last words of `cudaguard run`: what was checked, and what was found.
#pragma once

#include "tools/cudaguard/run_board.hpp"

namespace cudaguard::launcher {

/// Has the audits judged and printed that their own processes did not live to run.
void run_owed_audits(RunNews& news);

/// Whether nothing was found, and nothing kept the program from being checked at all.
bool is_clean(const RunNews& news);

std::string summary_of(const RunNews& news);

}  // namespace cudaguard::launcher
