// How the elements of a matrix are spread over the registers of a warp.
//
// The matrix is cut into tiles of 8 lines. Each group of four lanes holds one line of each tile,
// and each lane of the group a run of adjacent elements. The tiles follow each other down the
// matrix first, and then across. PTX prescribes this for mma and ldmatrix, and leaves wmma's layout
// open.
#pragma once

#include "tools/ptx/types.hpp"

namespace cudaguard::ptx {

struct Fragment {
  enum Format : uint8_t { kUnsigned, kSigned, kFloat, kBrainFloat, kTensorFloat, kE4M3, kE5M2 };

  static constexpr uint32_t kTileLines = 8;
  static constexpr uint32_t kLanesPerLine = 4;

  /// One element, in the registers and in the matrix.
  struct Place {
    int lane;
    uint32_t slot;   ///< Which of the instruction's inputs or results has it.
    uint32_t shift;  ///< In that register.
    uint32_t line;
    uint32_t column;
  };

  Format format = kUnsigned;
  uint32_t bits = 0;   ///< Of one element.
  uint32_t lines = 0;  ///< The rows of the matrix, but for the right factor its columns.
  uint32_t columns = 0;
  uint32_t run = 0;
  uint32_t first_slot = 0;
  /// They may hold the matrix more than once.
  uint32_t slots = 0;
  /// Each row in memory holds one of the `columns`, and not one of the `lines`.
  bool is_transposed = false;

  uint32_t per_register() const { return bits >= 32 ? 1 : 32 / bits; }
  uint32_t rows() const { return is_transposed ? columns : lines; }
  uint32_t row_bytes() const { return (is_transposed ? lines : columns) * bits / 8; }
  uint32_t row_of(const Place& place) const { return is_transposed ? place.column : place.line; }
  /// From the start of its row.
  uint32_t bit_of(const Place& place) const {
    return (is_transposed ? place.line : place.column) * bits;
  }

  template <class Visit>
  void for_each_element(Visit visit) const {
    const uint32_t down = lines / kTileLines;
    const uint32_t tiles = down * columns / (kLanesPerLine * run);
    for (uint32_t element = 0; element < slots * per_register(); ++element) {
      const uint32_t tile = element / run % tiles;
      const uint32_t slot = first_slot + element / per_register();
      const uint32_t shift = element % per_register() * bits;
      const uint32_t top = tile % down * kTileLines;
      const uint32_t left = tile / down * kLanesPerLine * run + element % run;
      for (int lane = 0; lane < kWarpSize; ++lane)
        visit(Place{lane, slot, shift, top + lane / kLanesPerLine,
                    left + lane % kLanesPerLine * run});
    }
  }
};

}  // namespace cudaguard::ptx
