// Turns nvdisasm's statements into instructions. Each opcode has a row in one of the tables in
// ops/, whose function takes the modifiers and operands off a Decoder and emits operations. An
// instruction is supported only if every one of them was taken, so none is ever ignored.
#pragma once

#include <functional>
#include <span>

#include "tools/report/replay/machine/instruction.hpp"
#include "tools/report/replay/machine/listing.hpp"

namespace cudaguard::replay::machine {

/// `statements` has the text of each instruction of the image. A listing may hold several kernels,
/// and has this one at the address `listed_at`.
Program decode(KernelImage image, std::span<const std::string_view> statements,
               uint32_t listed_at = 0);

template <class T>
struct Pair {
  T low;
  T high;
};

/// How a number that is written in decimal fills its 32 bits.
enum class FloatFormat { kSingle, kDouble, kHalf, kBrain };

class Decoder {
 public:
  /// Thrown for a shape that is not known.
  struct Mismatch {};

  Decoder(Program& program, std::map<Constant, RowId>& constants,
          std::map<std::pair<int, int>, RowId>& registers, Statement statement);

  /// Throws unless all modifiers and operands were taken.
  Instruction finish();
  static void require(bool holds) {
    if (!holds) throw Mismatch();
  }

  Program& program() { return program_; }
  std::string_view opcode() const { return statement_.opcode; }
  uint32_t own_address() const { return program_.code.size() * kInstructionSize; }

  // ---- Modifiers

  bool take(std::string_view modifier);
  /// The position of the first of them that the instruction has, or -1.
  int take_one_of(std::initializer_list<std::string_view> modifiers);
  /// For modifiers that change no result, such as hints for the caches.
  void ignore(std::initializer_list<std::string_view> modifiers);
  std::vector<std::string_view> take_all_modifiers() { return std::move(statement_.modifiers); }
  /// Takes RN, RM, RP or RZ. The operations that are emitted from now on round that way.
  int take_rounding();

  // ---- Operands, from left to right

  size_t operands_left() const { return statement_.operands.size() - next_; }
  const Operand& peek(size_t ahead = 0) const;
  bool next_is_predicate() const;
  Operand next();
  /// Takes it off the next operand.
  bool take_suffix(std::string_view suffix);
  void skip_operands() { next_ = statement_.operands.size(); }

  RowId result() { return results(1)[0]; }
  Pair<RowId> wide_result();
  /// That many registers, from the next operand on.
  std::vector<RowId> results(size_t count);
  RowId predicate_result();
  /// For one that is left out when it is PT.
  RowId optional_predicate_result() {
    return next_is_predicate() ? predicate_result() : kDiscarded;
  }

  /// An integer. A minus sign in front of it costs an operation.
  Source word();
  Pair<Source> wide();
  std::vector<Source> words(size_t count);
  /// A negated one is inverted, and adds 1 to `carry_in`.
  Source addend(uint32_t& carry_in);
  Pair<Source> wide_addend(uint32_t& carry_in);
  Source predicate();
  int64_t number();
  /// Such as the target of a branch.
  int64_t code_address() { return static_cast<uint64_t>(number()) - program_.listed_at; }
  Source real(FloatFormat format = FloatFormat::kSingle);
  Pair<Source> double_real();
  /// `is_wide`: it has 64 bits.
  Address address(std::optional<Space> space, bool is_wide);

  // ---- Rows and operations

  RowId row_of(Register named, uint32_t further = 0);
  Source immediate(uint32_t value) { return constant({Constant::kImmediate, value}); }
  Source constant(Constant constant);
  /// Rows that are free until the instruction ends.
  RowId scratch();
  RowId scratch_predicate();

  /// `function` has no captures. It gets the mode and one lane's sources, and returns its result
  /// or an array of them.
  template <size_t Results, size_t Sources, class Function>
  Operation& emit(const RowId (&results)[Results], const Source (&sources)[Sources],
                  Function /*function*/, uint32_t mode = 0) {
    return emit_for_warp(results, sources, each_lane<Function, Results, Sources>, Operation::kPlain,
                         mode);
  }
  Operation& emit_for_warp(std::span<const RowId> results, std::span<const Source> sources,
                           Operation::Compute* compute, Operation::Rule rule, uint32_t mode = 0);
  void move(RowId result, Source source);
  void select(RowId result, Source if_true, Source if_false, Source predicate);
  /// The table is that of LOP3, in which the sources are 0xf0, 0xcc and 0xaa.
  void logic(RowId result, uint32_t table, Source a, Source b, Source c = {});
  /// Takes AND, OR or XOR and the next operand, which a comparison combines its result with.
  void combine(Pair<RowId> results, RowId compared);
  void wide_sum(Pair<RowId> result, Pair<Source> a, Pair<Source> b, uint32_t carry_in = 0);
  void unknown(std::span<const RowId> rows);

  Instruction instruction;

 private:
  template <class Function, size_t Results, size_t Sources>
  static void each_lane(const Operation& operation, const Operation::Inputs& inputs,
                        Operation::Outputs& outputs, Mask /*lanes*/) {
    in_each_lane<Function, Results>(operation, inputs, outputs,
                                    std::make_index_sequence<Sources>());
  }

  /// Compilers vectorize the loop, since they know that nothing overlaps its outputs.
  template <class Function, size_t Results, size_t... I>
  static void in_each_lane(const Operation& operation, const Operation::Inputs& inputs,
                           Operation::Outputs& __restrict outputs,
                           std::index_sequence<I...> /*sources*/) {
    const std::array sources = {operation.sources[I]...};
    const std::array rows = {inputs[I]->data()...};
    const uint32_t mode = operation.mode;

    for (int lane = 0; lane < kWarpSize; ++lane) {
      const std::array<uint32_t, Results> result{Function()(mode, sources[I].of(rows[I][lane])...)};
      for (size_t i = 0; i < Results; ++i) outputs[i][lane] = result[i];
    }
  }

  Source source_of(const Operand& operand, uint32_t further = 0);
  Source real_number(const Operand& operand, FloatFormat format);

  Program& program_;
  std::map<Constant, RowId>& constants_;
  std::map<std::pair<int, int>, RowId>& registers_;
  Statement statement_;
  size_t next_ = 0;
  RowId scratch_ = kFirstScratch;
  RowId scratch_predicate_ = kFirstScratchPredicate;
  int rounding_ = FE_TONEAREST;
};

struct Opcode {
  std::string_view name;
  void (*decode)(Decoder& decoder);
  bool has_uniform_twin = false;  ///< As UIADD3 is that of IADD3.
};

std::span<const Opcode> integer_opcodes();
std::span<const Opcode> bit_opcodes();
std::span<const Opcode> float_opcodes();
std::span<const Opcode> small_float_opcodes();
std::span<const Opcode> conversion_opcodes();
std::span<const Opcode> warp_opcodes();
std::span<const Opcode> memory_opcodes();
std::span<const Opcode> tensor_opcodes();
std::span<const Opcode> control_opcodes();

constexpr uint64_t joined(uint32_t low, uint32_t high) { return uint64_t{high} << 32 | low; }
constexpr std::array<uint32_t, 2> halves(uint64_t value) {
  return {static_cast<uint32_t>(value), static_cast<uint32_t>(value >> 32)};
}
/// Adds to `sum`, and counts the carry. Unlike a sum of 64 bits, this fills a vector's lanes.
constexpr void add_to(uint32_t& sum, uint32_t addend, uint32_t& carries) {
  sum += addend;
  carries += sum < addend ? 1 : 0;
}
constexpr uint32_t truth(bool holds) { return holds ? kTrue : kFalse; }

/// Bit by bit, for a table as LOP3 has it.
constexpr uint32_t look_up(uint32_t table, uint32_t a, uint32_t b, uint32_t c) {
  const auto pick = [](uint32_t by, uint32_t one, uint32_t zero) {
    return zero ^ ((zero ^ one) & by);
  };
  const auto by_c = [&](int row) {
    return pick(c, 0 - (table >> (row + 1) & 1), 0 - (table >> row & 1));
  };
  return pick(a, pick(b, by_c(6), by_c(4)), pick(b, by_c(2), by_c(0)));
}

}  // namespace cudaguard::replay::machine
