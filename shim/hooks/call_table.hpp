// This folder has the ways into the shim: its start and end (entry.cpp), the wrappers in front of
// the driver, and the CUPTI subscriber. Both of those hand each call to the one guard.
//
// The rows of call_list.hpp, as data.
#pragma once

#include <span>

#include "shim/cuda/calls.hpp"

namespace cudaguard {

struct Hook {
  const char* name;
  uint32_t callback_id;
  /// Takes CUPTI's struct of the call's parameters.
  Call (*decode)(const void* parameters);
};

std::span<const Hook> hook_table();

/// Null if the call is not hooked.
const Hook* find_hook(uint32_t callback_id);

}  // namespace cudaguard
