// Ids by the bytes of what they stand for.
#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <string>
#include <string_view>
#include <unordered_map>

namespace cudaguard {

struct BytesHash {
  using is_transparent = void;
  size_t operator()(std::string_view bytes) const {
    return XXH3_64bits(bytes.data(), bytes.size());
  }
};

/// It can be searched without a copy of the key.
template <class Id>
using Interned = std::unordered_map<std::string, Id, BytesHash, std::equal_to<>>;

}  // namespace cudaguard
