// What happens around a copy or set: its extents are held against the shadow map.
#pragma once

#include "shim/guard/services.hpp"

namespace cudaguard {

After guard_transfer(Services& services, const CallSite& site, const Transfer& transfer);

}  // namespace cudaguard
