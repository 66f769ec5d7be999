// Tells when PyTorch allocates from a private pool, as it does for graphs.
//
// torch.compile(mode="reduce-overhead") makes a graph's inputs there before the capture begins,
// frees them, and goes on using them through tensors that own nothing. So in such a pool a free
// does not end the use of a block.
#pragma once

#include "shim/frameworks/torch/library.hpp"

namespace cudaguard::torch {

/// Once. False if this PyTorch is not laid out as expected.
bool hook_private_pools(const Library& library, void* allocator);

/// Whether the calling thread has asked for its allocations to come from one.
bool allocates_to_private_pool();

}  // namespace cudaguard::torch
