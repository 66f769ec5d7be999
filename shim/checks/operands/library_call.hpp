// A call to a closed library, reduced to the memory that its manual lets it touch.
#pragma once

#include <cuda.h>

#include <functional>
#include <optional>
#include <vector>

#include "common/format/operand_record.hpp"

namespace cudaguard {

/// The factors of a product, alpha A B + beta C.
struct Factors {
  enum class Place : uint8_t { kHost, kDevice, kUnknown };

  const void* alpha = nullptr;
  const void* beta = nullptr;
  uint8_t part_size = 0;  ///< In bytes. Zero if the type is not known.
  uint8_t parts = 1;      ///< Two for a complex number.
  bool is_integer = false;
  bool has_depth = true;  ///< If not, A B is empty, whatever alpha is.
};

struct Operand {
  /// When the library touches it.
  enum class Use : uint8_t {
    kAlways,
    kWithAlpha,  ///< Unless alpha is zero.
    kWithBeta,
    kIfChanged,  ///< Unless the product is zero and beta is one.
  };
  /// The operand's, and those of its five sizes. They are string literals.
  using Names = std::array<const char*, 6>;

  log::OperandRecord record;
  Names names{};
  Use use = Use::kAlways;
  Factors factors;
  /// If set, the record's address is that of an array in device memory, with a pointer for each of
  /// the matrices. They start at this entry.
  std::optional<uint64_t> first_entry;
  uint32_t group = 0;  ///< The operands of one group share their sizes.
};

struct LibraryCall {
  /// What is kept in the library's handle, and not among the arguments.
  struct Settings {
    CUstream stream = CU_STREAM_LEGACY;
    Factors::Place alpha = Factors::Place::kUnknown;
    Factors::Place beta = Factors::Place::kUnknown;
  };

  const char* name = "";  ///< A string literal.
  std::vector<Operand> operands;
  bool has_unknown_operands = false;   ///< It touches more than these.
  std::function<Settings()> settings;  ///< Asks the library, so it is called only at need.
};

}  // namespace cudaguard
