// One warp's registers, with what is known of them: which lanes are unknown, which object a
// pointer stems from, and which loaded element a value does. A pointer's tag is on its high half.
#pragma once

#include "tools/report/replay/machine/instruction.hpp"

namespace cudaguard::replay::machine {

struct Row {
  alignas(32) Words words{};
  Tags tags{};  ///< Valid only if `is_tagged`.
  Mask unknown = 0;
  bool is_tagged = false;

  const Tags& tags_or_none() const { return is_tagged ? tags : kNoTags; }
};

/// One lane's part of a row.
struct Word {
  std::optional<uint32_t> value;
  Tag tag = kUntagged;
  Lineage lineage;
};

class Rows {
 public:
  /// The constants must outlive it.
  Rows(RowId count, const std::vector<Row>& constants, bool follows_origins);

  /// All become zero. Compilers read registers that they have not written, where that is harmless.
  void reset();

  const Row& operator[](RowId row) const {
    return row < kFirstConstant ? rows_[row] : constants_[row - kFirstConstant];
  }
  Words& words(RowId row) { return rows_[row].words; }
  uint32_t read(Source source, int lane) const {
    return source.of((*this)[source.row].words[lane]);
  }
  Mask unknown(Source source) const { return (*this)[source.row].unknown; }
  /// The lanes in which a predicate is true.
  Mask holds(Source predicate) const;
  bool follows_origins() const { return !lineages_.empty(); }
  Lineage lineage(RowId row, int lane) const {
    return follows_origins() && row < kFirstConstant ? lineages_[row][lane] : Lineage();
  }

  Word get(Source source, int lane) const;
  void set(RowId row, int lane, const Word& word);
  void forget(RowId row, Mask lanes);

  void run(const Operation& operation, Mask lanes);

  Mask alive = 0;
  /// Lanes that may be elsewhere on hardware than they are here. An operation across the warp is
  /// unknown without them.
  Mask strays = 0;

 private:
  Mask unknown_results(const Operation& operation, Mask lanes, Mask from_unknown) const;
  Mask unsettled(const Operation& operation) const;
  Tags tags_of_result(const Operation& operation) const;
  Lineage lineage_of_result(const Operation& operation, int lane) const;
  void write_words(Row& row, const Words& words, Mask lanes) const;
  void write_tags(Row& row, const Tags* tags, Mask lanes) const;

  std::vector<Row> rows_;
  const std::vector<Row>& constants_;
  std::vector<PerLane<Lineage>> lineages_;
};

}  // namespace cudaguard::replay::machine
