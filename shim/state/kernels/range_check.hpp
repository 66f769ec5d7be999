// What a kernel asserts of the elements that it reads, and the elements that break it.
#pragma once

#include <vector>
#include "common/format/value_records.hpp"

namespace cudaguard {

struct View {
  uint64_t address = 0;
  log::Scalar type = log::Scalar::kUnknown;
  std::vector<log::Dimension> dimensions;
  size_t row_dimensions = 0;  ///< This many of the first select a row.

  /// From the first byte to just behind the last. Saturates.
  uint64_t span() const;
};

struct RangeCheck {
  log::Family family{};
  View view;
  View table;
  int64_t lowest = 0;
  int64_t limit = 0;
  int64_t ignored = 0;
  /// If not zero, the address of a bool: while that is true, the assertion holds.
  uint64_t flag = 0;
  bool confirmed = true;
  uint64_t samples = 0;  ///< As in BadValuesRecord.
  uint64_t positions = 0;
};

struct BadValues {
  log::BadValuesRecord record{};
  std::vector<log::Dimension> view;
};

}  // namespace cudaguard
