// What loads, stores and atomics share.
#pragma once

#include "tools/ptx/decode/decoder.hpp"

namespace cudaguard::ptx {

/// Takes the space, the ordering, the scope and the cache hints. Returns whether the access is
/// ordered, and so may be how the thread talks to another.
bool take_memory_modifiers(Decoder& decoder);

/// Sets `out.elements`, and returns it.
size_t take_vector_length(Decoder& decoder);
/// Takes the operand that `.L2::cache_hint` adds at the end.
void skip_cache_policy(Decoder& decoder);
/// Takes the operation and the type of a reduction. False if the executor cannot compute it.
bool take_reduction(Decoder& d);
/// Applies that reduction to each element at `target`, atomically.
void reduce_into(const Instruction& in, std::byte* target, std::span<const std::byte> values);
/// The rest of cp.async.mbarrier.
void decode_arrival_after_copies(Decoder& d);

}  // namespace cudaguard::ptx
