// What is wrong with a pointer, in words.
#pragma once

#include "tools/report/diagnose/finding.hpp"

namespace cudaguard::report {

inline constexpr uint64_t kWidestAccess = 16;

struct Verdict {
  Kind kind;
  std::string what;  ///< "points into a freed buffer of ..."
  std::string advice;
};

/// For a launch on `device`. With a live pointer, the complaint is its alignment.
Verdict judge_pointer(const Pointer& pointer, int32_t device);

/// Up to kWidestAccess.
uint64_t alignment_of(uint64_t value);

/// "argument 2 (.hidden)", for the argument with index 1.
std::string label_of(size_t index, const Argument& argument, const Pointer& pointer);

}  // namespace cudaguard::report
