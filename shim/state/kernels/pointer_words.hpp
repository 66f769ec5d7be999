// The words in some bytes that could be addresses.
#pragma once

#include "common/format/encoding.hpp"

namespace cudaguard {

constexpr bool may_be_address(uint64_t word) { return word >= (1U << 16) && word >> 57 == 0; }

/// Visits the aligned ones.
template <class Visit>
void for_each_pointer_word(std::string_view bytes, Visit visit) {
  for (; bytes.size() >= sizeof(uint64_t); bytes.remove_prefix(sizeof(uint64_t))) {
    const auto word = log::from_bytes<uint64_t>({bytes.data(), sizeof(uint64_t)});
    if (may_be_address(word)) visit(word);
  }
}

}  // namespace cudaguard
