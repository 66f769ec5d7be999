// Follows the tensors inside the caching allocator's segments. With the cudaMallocAsync back end,
// or without caching, each tensor is a buffer of the driver's and needs none of this.
#pragma once

#include "common/format/options.hpp"
#include "shim/frameworks/pieces.hpp"
#include "shim/frameworks/torch/library.hpp"
#include "shim/state/recorder/recorder.hpp"

namespace cudaguard::torch {

/// Once for the process. Says what is lost if the library is not as expected. `on_allocation` is
/// called inside the gate before each allocation, where PyTorch holds no lock, if sizes are exact.
void hook_allocator(const Library& library, Recorder& recorder, Pieces& pieces,
                    const Options& options, void (*on_allocation)());

}  // namespace cudaguard::torch
