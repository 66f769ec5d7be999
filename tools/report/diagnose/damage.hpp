// Findings without an error: a damaged redzone or poison, and a leak.
#pragma once

#include "tools/report/diagnose/evidence.hpp"

namespace cudaguard::report {

/// Each returns false if the incident lacks its records.
bool diagnose_damage(const Evidence& evidence, Finding& finding);
/// Whether the replay has traced the damage to an overrun that an earlier incident already tells
/// of.
bool repeats_other_damage(const Incident& incident, const Finding& finding);
bool diagnose_leak(const Evidence& evidence, Finding& finding);

}  // namespace cudaguard::report
