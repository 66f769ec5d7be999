// Judges a copy, set or free. Here the address is known, so the buffer mostly is too.
#pragma once

#include "tools/report/diagnose/evidence.hpp"

namespace cudaguard::report {

// The finding's operation is set, and has an extent.
void diagnose_transfer(const Evidence& evidence, Finding& finding);
void diagnose_free(const Evidence& evidence, Finding& finding);

/// For an access that starts in no buffer. It may have been meant for the one on either side, or
/// for one far above. `action` says what the finding's operation does: "it reads 8 bytes".
void explain_stray(const Evidence& evidence, uint64_t address, const std::string& action,
                   Finding& finding);

struct Wrapped {
  const log::BufferRecord* arena = nullptr;
  uint64_t element_size = 0;
};
/// The buffer from which an overflowed 32-bit offset leads to this address, if there is one.
Wrapped wrapped_from(const Evidence& evidence, uint64_t address, Evidence::Moment at);

/// The lowest byte of an extent that is at or behind `limit`. One of them must be.
uint64_t first_byte_from(const log::Extent& extent, uint64_t limit);

}  // namespace cudaguard::report
