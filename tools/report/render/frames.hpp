// Which frames are the user's own, and how a frame reads.
#pragma once

#include "tools/report/diagnose/finding.hpp"

namespace cudaguard::report {

/// The frames that are not CUDA's, a framework's, the compiler's or the system's. If some of them
/// have source lines, only those; and of a Python program, only Python's. `kernel` is the launched
/// kernel, whose stand-in on the host is nvcc's work.
Stack own_frames(const Stack& stack, const std::string& kernel = "");

/// Where a Python program's own frame led: the innermost frame in a package other than PyTorch and
/// Triton, and the innermost line of an extension. Outermost first.
Stack frames_within(const Stack& stack, const std::string& kernel);

/// The line that a replay found.
Frame frame_in_kernel(const Culprit& culprit, const ProcessLog& process);

/// "GatherBackward0", if the stack shows which of autograd's nodes was running.
std::string autograd_node(const Stack& stack);

/// "train.cu:26", or "main (app+0x1a2b)" without debugging information.
std::string short_place(const Frame& frame);
/// The same, followed by the text of that line if the file is as it was compiled or run.
std::string place_with_source(const Frame& frame);
/// With the whole name and path.
std::string full_place(const Frame& frame);

}  // namespace cudaguard::report
