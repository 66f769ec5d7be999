// cudaguard doctor: tries each mechanism on this machine's device, with the probes of shim/probes.
#pragma once

namespace cudaguard::launcher {

/// Prints what works. Returns 0 if the main job does.
int run_doctor(bool simulated);

}  // namespace cudaguard::launcher
