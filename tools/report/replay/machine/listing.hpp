// Parses what nvdisasm prints. This knows the spelling of operands, and nothing of their meaning.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace cudaguard::replay::machine {

struct Register {
  enum File : uint8_t { kGeneral, kUniform, kPredicate, kUniformPredicate, kConvergence };
  static constexpr uint16_t kZero = 0xffff;  ///< RZ and URZ, or PT and UPT.

  File file = kGeneral;
  uint16_t number = kZero;

  bool is_predicate() const { return file == kPredicate || file == kUniformPredicate; }
};

struct Operand {
  enum Kind : uint8_t {
    kRegister,
    kNumber,
    kConstant,  ///< c[0x0][R2+0x210]
    kAddress,   ///< desc[UR4][R2.64+0x10]
    kOther,     ///< SR_TID.X, and all that has none of these shapes.
  };

  Kind kind = kOther;
  std::string_view text;  ///< Without its signs.
  bool is_negated = false;
  bool is_inverted = false;  ///< By ~ or !.
  bool is_absolute = false;
  std::vector<std::string_view> suffixes;  ///< Such as H0_H0. An address has those of its base.

  Register base;                    ///< Of an address or a constant, its general register.
  std::optional<Register> uniform;  ///< Of an address or a constant.
  /// The number if it is hexadecimal, with its sign. Of an address or a constant, the offset.
  std::optional<int64_t> value;
  uint32_t bank = 0;
};

struct Statement {
  std::string_view text;  ///< Without the guard.
  std::optional<Operand> guard;
  std::string_view opcode;
  std::vector<std::string_view> modifiers;
  std::vector<Operand> operands;
};

/// The text of each instruction, in order. Throws ptx::Error unless there are exactly `count`,
/// with the addresses that they should have.
std::vector<std::string_view> instructions_in(std::string_view listing, size_t count);

/// Any text gives a statement. What it cannot make sense of becomes an operand of kind kOther.
Statement parse_statement(std::string_view text);

}  // namespace cudaguard::replay::machine
