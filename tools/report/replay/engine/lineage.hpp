// Which loaded elements a value was computed from. Following that is slow, so it is done only in a
// second run of the block that went wrong.
#pragma once

#include <algorithm>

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
    if (is_none()) return other;
    if (kind_ == kSeveral || other.kind_ == kSeveral) return several();
    if (element_.address == other.element_.address)
      return element_.size > other.element_.size ? *this : other;
    // Two words of one load may be the halves of one element.
    constexpr uint32_t kPair = 8;
    if (element_.form != Origin::kWordOfMany || other.element_.form != Origin::kWordOfMany ||
        element_.address / kPair != other.element_.address / kPair)
      return several();
    Lineage pair = has_type_ ? *this : other;
    pair.kind_ = std::max(kind_, other.kind_);
    pair.element_.address = element_.address / kPair * kPair;
    pair.element_.size = kPair;
    return pair;
  }

  /// For a word: the first instruction that computes with it tells its type.
  Lineage read_as(bool is_float) const {
    Lineage lineage = *this;
    if (!has_type_) lineage.element_.is_float = is_float;
    lineage.has_type_ = true;
    return lineage;
  }

  /// Empty unless it is a single element, whose value the snapshot has.
  std::optional<Origin> origin() const {
    return kind_ == kOriginal ? std::optional(element_) : std::nullopt;
  }

 private:
  enum Kind { kNone, kOriginal, kOverwritten, kSeveral };

  Kind kind_ = kNone;
  bool has_type_ = false;
  Origin element_;
};

}  // namespace cudaguard::replay
