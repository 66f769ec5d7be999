// Which object each pointer stems from. A front end asks for a tag when a word enters a register,
// and hands the tag on through arithmetic. An address thus belongs to the object that its pointer
// was made for, however far away it lands.
#pragma once

#include <array>

#include "tools/report/replay/scene.hpp"

namespace cudaguard::replay {

template <class T>
using PerLane = std::array<T, kWarpSize>;

/// Each object has two tags in a row: an odd one for a pointer to its start, and an even one for a
/// pointer to anywhere else in it.
using Tag = uint8_t;
using Tags = PerLane<Tag>;

/// Of a mere number.
inline constexpr Tag kUntagged = 0;
inline constexpr Tags kNoTags{};
/// Of a value that was computed from several pointers, or in a way that keeps none.
inline constexpr Tag kMixed = 255;

/// No pointer is lower than this, unless it is a null pointer with an offset.
inline constexpr uint64_t kLowestPointer = 1U << 16;

constexpr bool has_object(Tag tag) { return tag != kUntagged && tag != kMixed; }
constexpr bool was_to_start(Tag tag) { return tag % 2 == 1; }

constexpr Tag tag_of_sum(Tag a, Tag b) { return a != kUntagged && b != kUntagged ? kMixed : a | b; }

/// The distance between two objects is no mere number: a compiler may add it to the one to reach
/// the other.
constexpr Tag tag_of_difference(Tag a, Tag b) {
  if (b == kUntagged) return a;
  return has_object(a) && (a - 1) / 2 == (b - 1) / 2 ? kUntagged : kMixed;
}

/// For any other arithmetic.
constexpr Tag tag_of_mixture(Tag a, Tag b) { return (a | b) != kUntagged ? kMixed : kUntagged; }

class Pointers {
 public:
  explicit Pointers(const Scene& scene) : scene_(scene) {}

  /// For a word that may be a pointer. It is kMixed once the tags have run out.
  Tag tag_of(uint64_t word);
  /// Null for a tag that has none.
  const Object* object_of(Tag tag) const {
    return has_object(tag) ? objects_[(tag - 1) / 2] : nullptr;
  }
  /// The same, but null for a piece of something larger, whose pointers may leave it legally.
  const Object* whole_object_of(Tag tag) const {
    const Object* object = object_of(tag);
    return object && object->is_whole ? object : nullptr;
  }

 private:
  const Scene& scene_;
  std::vector<const Object*> objects_;
};

}  // namespace cudaguard::replay
