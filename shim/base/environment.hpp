// What the shim knows of the environment. getenv() is unsafe beside another thread's setenv(), and
// programs clear their environment, so the shim copies it when CUDA starts and never reads it
// again.
#pragma once

#include <string>
#include <vector>

namespace cudaguard {

/// Notes the CUDAGUARD_ variables, in case the program removes them before it starts CUDA. Cheap.
void remember_own_variables();

/// One of those, as it is or else as it was last noted. Only until CUDA has started.
std::string own_variable(const char* name);

/// The copy, as NAME=VALUE. The first call makes it, and must come from a thread of the program's.
const std::vector<std::string>& environment_at_start();
/// A variable of that copy, or an empty text.
std::string variable_at_start(std::string_view name);

/// Python changes the next two while it runs. This has the shim told of each change.
void follow_pythons_variables();
/// PYTEST_CURRENT_TEST
std::string current_test();
/// CUDAGUARD_MAILBOX. It stays when a test clears the environment.
std::string mailbox_folder();

}  // namespace cudaguard
