// Puts the verdict into the text of PyTorch's CUDA errors, so that it is there wherever one is
// caught, logged or sent to another process. Their types stay as they are.
#pragma once

#include <string>

#include "shim/frameworks/torch/library.hpp"

namespace cudaguard::torch {

/// Called at a device error, so that it costs a healthy program nothing.
void hook_error_texts(const Library& library);

/// What an error says of a report that was printed at a fault: its verdict, and where the rest is.
std::string verdict_of(const std::string& report);

}  // namespace cudaguard::torch
