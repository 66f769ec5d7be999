// What happens around a launch: it is recorded beforehand and waited for afterwards.
#pragma once

#include "shim/guard/services.hpp"

namespace cudaguard {

After guard_launch(Services& services, const CallSite& site, const Launch& launch);

/// A last, bounded wait for the launches in flight, before an exit or a reset would bury their
/// error. `occasion` is a string literal.
void await_unfinished_launches(Services& services, const char* occasion);

/// The same, where there will be no later chance. Counts those that still run.
void await_last_launches(Services& services, const char* occasion);

}  // namespace cudaguard
