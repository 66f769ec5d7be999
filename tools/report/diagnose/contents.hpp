// What the snapshots say of a launch's buffers.
#pragma once

#include "tools/report/diagnose/evidence.hpp"

namespace cudaguard::report {

/// Rounded up.
inline uint64_t kilobytes(uint64_t bytes) { return bytes / 1024 + (bytes % 1024 != 0 ? 1 : 0); }

Number number_of_bits(log::Scalar type, uint64_t bits);

/// By the pointer's own type, or else by its tensor's.
log::Scalar element_type(const Pointer& pointer);

/// Fills in the contents of the pointer's buffer, as of this launch.
void read_contents(const Evidence& evidence, Evidence::Moment launch, Pointer& pointer);

/// The sentence that names the options with which the next run would have the snapshots that this
/// one lacks. Empty if none is missing, or no option would help.
std::string advice_on_snapshots(const Evidence& evidence, const Operation& launch);

}  // namespace cudaguard::report
