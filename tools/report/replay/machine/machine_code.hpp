// Makes a kernel of a cubin ready for the replay.
#pragma once

#include "tools/report/replay/engine/front_end.hpp"
#include "tools/report/replay/machine/instruction.hpp"

namespace cudaguard::replay::machine {

/// The cubin is the one that the program was read from, and must outlive the result.
std::unique_ptr<Code> make_code(Program program, std::string_view cubin);

}  // namespace cudaguard::replay::machine
