// The PTX inside a cubin has lost its `.loc` lines. The cubin's two line tables give them back: one
// maps machine code to lines of that PTX, and the other maps it to lines of the source.
#pragma once

#include <string>
#include <string_view>

namespace cudaguard::replay {

/// `ptx` is the cubin's own, as ptx::extract_ptx() gives it. It comes back as it is if the tables
/// cannot be read. An instruction that left no machine code of its own gets no line.
std::string with_source_lines(const std::string& ptx, std::string_view cubin);

}  // namespace cudaguard::replay
