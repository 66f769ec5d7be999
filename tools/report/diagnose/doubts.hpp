// What is odd about a launch's arguments, where nothing is odd enough to be the verdict.
#pragma once

#include "tools/report/diagnose/evidence.hpp"

namespace cudaguard::report {

/// Sentences to append to a summary. They call the arguments sound only if all could be judged.
std::string doubts_about(const Evidence& evidence, const Operation& launch);

}  // namespace cudaguard::report
