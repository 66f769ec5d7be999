// Which of a library call's sizes makes an operand too large for its buffer.
#pragma once

#include "tools/report/read/record_reader.hpp"

namespace cudaguard::report {

struct Oversized {
  std::string name;  ///< "k"
  int64_t value = 0;
  int64_t most = 0;  ///< With no more than this, all the operands would fit.
};

/// The sizes of the first operand that would cure the call if they alone were smaller. Of several,
/// it keeps those that suit the buffers of all operands best. Empty if no single size would do.
std::vector<Oversized> oversized_in(std::span<const Operand> operands);

}  // namespace cudaguard::report
