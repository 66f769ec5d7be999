// Judges a call to a closed library, by the operands that its arguments describe.
#pragma once

#include "tools/report/diagnose/evidence.hpp"

namespace cudaguard::report {

/// Returns false if the incident lacks its parts.
bool diagnose_operand(const Evidence& evidence, Finding& finding);

}  // namespace cudaguard::report
