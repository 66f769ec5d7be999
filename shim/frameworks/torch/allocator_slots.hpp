// Finds the virtual functions of PyTorch's caching allocator, whose places differ between versions.
#pragma once

#include "shim/frameworks/torch/library.hpp"

namespace cudaguard::torch {

/// The slot of `allocator`'s table for a function, given as the end of its mangled name, such as
/// "8allocateEm". Null if it is not found.
void** find_allocator_slot(const Library& library, void* allocator, const std::string& function);

}  // namespace cudaguard::torch
