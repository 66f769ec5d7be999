#include "tools/report/replay/engine/pointers.hpp"

#include <algorithm>

namespace cudaguard::replay {

Tag Pointers::tag_of(uint64_t word) {
  constexpr size_t kMostObjects = (kMixed - 1) / 2;
  const Object* object = word >= kLowestPointer ? scene_.owner_of(word) : nullptr;
  if (!object) return kUntagged;
  const size_t index = std::ranges::find(objects_, object) - objects_.begin();
  if (index == kMostObjects) return kMixed;
  if (index == objects_.size()) objects_.push_back(object);
  return 2 * index + (word == object->address ? 1 : 2);
}

}  // namespace cudaguard::replay
