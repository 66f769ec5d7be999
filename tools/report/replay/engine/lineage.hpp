// Which loaded elements a value was computed from. Following that is slow, so it is done only in a
// second run of the block that went wrong.
#pragma once

#include "tools/report/replay/violation.hpp"

namespace cudaguard::replay {

class Lineage {
 public:
  /// Of a value that stems from no element.
  Lineage() = default;
  /// `is_original`: the element still held what its snapshot has.
  Lineage(const Origin& element, bool is_original)
      : kind_(is_original ? kOriginal : kOverwritten), element_(element) {}

  static Lineage several() {
    Lineage lineage;
    lineage.kind_ = kSeveral;
    return lineage;
  }

  bool is_none() const { return kind_ == kNone; }

  /// Of a value that is computed from this one and the other.
  Lineage joined_with(const Lineage& other) const {
    if (other.is_none()) return *this;
    const bool is_same_element = kind_ != kSeveral && element_.address == other.element_.address;
    return is_none() || is_same_element ? other : several();
  }

  /// Empty unless it is a single element, whose value the snapshot has.
  std::optional<Origin> origin() const {
    return kind_ == kOriginal ? std::optional(element_) : std::nullopt;
  }

 private:
  enum Kind { kNone, kOriginal, kOverwritten, kSeveral };

  Kind kind_ = kNone;
  Origin element_;
};

}  // namespace cudaguard::replay
