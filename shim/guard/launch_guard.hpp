// What happens around a launch: it is recorded beforehand and waited for afterwards.
#pragma once

#include "shim/guard/services.hpp"

namespace cudaguard {

After guard_launch(Services& services, const CallSite& site, const Launch& launch);

}  // namespace cudaguard
