// What the simulated device tells `cudaguard run`, so that a run whose kernels it could not execute
// does not pass for a clean one. The shim knows nothing of this.
#pragma once

#include <string>

namespace cudaguard::sim {

/// As complain(), for work of the program's that is left undone.
void cannot_run(const std::string& reason);

/// As complain(), for a call that runs no kernel. The program may do without it, or may go on to
/// use a result that it never got.
void lacks_call(const std::string& reason);

/// For kernels=skip.
void tell_of_skipped_kernels();

}  // namespace cudaguard::sim
