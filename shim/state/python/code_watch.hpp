// Tells whether code objects are still the ones that they were, without looking at them. One can be
// freed and another made at its address, so the type's destructor is listened to.
#pragma once

#include "shim/state/python/interpreter.hpp"

namespace cudaguard::python {

/// Once, for an interpreter whose layout has been checked. False if its type is not as expected.
bool watch_code_objects(const Interpreter& interpreter);

/// For one that the calling thread is running.
void remember_code(const void* code);

/// Whether one that was remembered may have been freed. If so, all are forgotten. One thread at a
/// time may call these two.
bool any_code_was_freed();

}  // namespace cudaguard::python
