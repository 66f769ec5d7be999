// What the wrappers and the CUPTI subscriber tell each other, so that no call is handled twice.
#pragma once

#include <atomic>

namespace cudaguard {

/// The program has been seen to reach the driver through the wrappers.
inline std::atomic<bool> wrappers_work{false};

}  // namespace cudaguard
