// The way in through CUPTI's callback API.
#pragma once

#include <string>

#include "shim/guard/adoption.hpp"
#include "shim/guard/guard.hpp"

namespace cudaguard {

/// `library` may be empty. With `is_optional` the wrappers can go on alone; else this throws
/// std::runtime_error with the reason for a refusal. `adoption` is null unless CUDA has started.
void subscribe_to_cupti(Guard& guard, const std::string& library, int driver_version,
                        bool is_optional, Adoption* adoption);

/// CUPTI takes one subscriber. Makes way for another, if the shim can do without.
void give_up_cupti();

}  // namespace cudaguard
