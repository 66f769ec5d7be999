// The time that records and file names carry.
#pragma once

#include <chrono>
#include <cstdint>

namespace cudaguard {

/// Nanoseconds since the Unix epoch.
inline uint64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace cudaguard
