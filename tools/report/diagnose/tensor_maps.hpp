// The tensor maps among a launch's arguments. Each counts as a pointer to the start of its tensor.
#pragma once

#include "tools/report/diagnose/evidence.hpp"

namespace cudaguard::report {

/// For the argument that starts at `offset`. They replace whatever was guessed from their bytes.
void add_tensor_maps(const Evidence& evidence, const log::OperationRecord& launch, uint64_t offset,
                     Argument& argument);

/// "64 x 128 elements of 2 bytes", outermost first.
std::string extents_in_words(const log::TensorMapRecord& map);

/// "reaches 4,096 bytes past the end of ...", for a map whose `excess` is not zero.
std::string excess_in_words(const Pointer& pointer);

}  // namespace cudaguard::report
