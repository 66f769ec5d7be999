// Turns one statement into one instruction. The opcodes' own parts are in ../ops.
#pragma once

#include <functional>
#include <initializer_list>
#include <span>

#include "tools/ptx/decode/function_builder.hpp"

namespace cudaguard::ptx {

/// An opcode's decoder takes the modifiers and operands that it understands. If any are left
/// over, the instruction counts as unknown: nothing is silently ignored. All calls throw Error.
class Decoder {
 public:
  Decoder(FunctionBuilder& function, const Statement& statement);

  FunctionBuilder& builder;
  Instruction out;

  std::string_view name() const { return name_; }
  bool is_guarded() const { return statement_.guard.has_value(); }

  bool take(std::string_view modifier);
  /// The position among `choices` of the modifier that is present.
  std::optional<uint32_t> take_one_of(std::initializer_list<std::string_view> choices);
  uint32_t require_one_of(std::initializer_list<std::string_view> choices);
  /// Takes the first modifier that is accepted, if any.
  void take_first(const std::function<bool(std::string_view)>& accepts);
  /// For hints that cannot change a result here.
  void ignore(std::initializer_list<std::string_view> modifiers);
  /// The first type that is left. The first one taken becomes `out.type`.
  Type take_type();
  /// Sets `out.space` and `out.names_parameter`.
  void take_space();
  /// Sets `out.rounding`, `out.flushes` and `out.saturates`.
  void take_float_modes();
  bool has_float_type() const;

  size_t terms_left() const { return statement_.operands.size() - next_term_; }
  const Term& peek() const;
  const Term& next();

  /// These take the next operand, each element of it if it is a vector or a pair.
  size_t destinations();
  size_t sources(Type type);
  /// One destination, and then one source of each type.
  void operands(std::initializer_list<Type> types);
  /// The first source, with `out.offset`. It sets `out.space` if the address is a symbol's.
  void address(const Term& term);

  void add_destination(const Term& term);
  void add_source(const Term& term, Type type);
  void add_source(Operand operand);

  /// As destinations() and sources(), but into `out.lists`, which have room for any number.
  size_t listed_results();
  size_t listed_inputs(Type type);
  RegisterLists& lists();

  /// For an instruction that has no effect here, whatever its modifiers and operands are.
  void take_the_rest();
  /// The executor cannot run the instruction, and stops at it by name. An observer can still skip
  /// it, and go by its role and by the operands that have been taken.
  void leave_out(std::string_view reason = kNotImplemented);
  void leave_out_as_opaque(uint32_t effects);
  /// For an instruction that changes only the registers of its first operand. If `decode` fails,
  /// the instruction is left out as an opaque one with those results.
  void decode_or_leave_out(void (*decode)(Decoder&));

  /// Throws if anything is left over.
  void finish() const;
  [[noreturn]] void unsupported() const;

 private:
  static constexpr const char* kNotImplemented = "not implemented";

  Operand destination_for(const Term& term) const;
  Operand source_for(const Term& term, Type type) const;

  const Statement& statement_;
  std::string_view name_;
  std::vector<std::string_view> modifiers_;
  size_t next_term_ = 0;
};

/// A row of a table in ../ops. The constructor lets no row leave its role out: a replay would take
/// such a load for arithmetic, and not check it.
struct Opcode {
  constexpr Opcode(std::string_view mnemonic, Role usual_role, void (*decoder)(Decoder&))
      : name(mnemonic), role(usual_role), decode(decoder) {}

  std::string_view name;
  Role role;  ///< `decode` finds it in `Decoder::out`, and may refine it.
  void (*decode)(Decoder&);
};

/// Never fails for an unknown instruction: that becomes one which stops the kernel when it is run.
Instruction decode_statement(FunctionBuilder& builder, const Statement& statement);

// The tables in ../ops. The first takes precedence if the instruction has a floating-point type.
std::span<const Opcode> float_opcodes();
std::span<const Opcode> integer_opcodes();
std::span<const Opcode> bit_opcodes();
std::span<const Opcode> compare_opcodes();
std::span<const Opcode> convert_opcodes();
std::span<const Opcode> move_opcodes();
std::span<const Opcode> memory_opcodes();
std::span<const Opcode> atomic_opcodes();
std::span<const Opcode> memory_barrier_opcodes();
std::span<const Opcode> copy_opcodes();
std::span<const Opcode> matrix_opcodes();
std::span<const Opcode> opaque_opcodes();
std::span<const Opcode> control_opcodes();
std::span<const Opcode> warp_opcodes();

}  // namespace cudaguard::ptx
