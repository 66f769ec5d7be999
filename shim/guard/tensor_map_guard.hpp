// Records what each tensor map is encoded from. Nothing is judged here: a map may describe more
// than any kernel will touch.
#pragma once

#include "shim/guard/services.hpp"

namespace cudaguard {

After guard_tensor_map(Services& services, const CallSite& site, const TensorMapEncoding& call);

}  // namespace cudaguard
