#include "shim/frameworks/cublas/types.hpp"

#include "shim/frameworks/cublas/interface.hpp"

namespace cudaguard::cublas {

uint32_t bits_of(int type) {
  // By the type's number. The manual does not say how the 6-bit types are stored.
  constexpr std::array<uint8_t, 34> kBits = {32, 64,  16, 8,   64, 128, 32, 16, 8,  16, 32, 64,
                                             32, 64,  16, 32,  4,  8,   4,  8,  16, 32, 16, 32,
                                             64, 128, 64, 128, 8,  8,   8,  0,  0,  4};
  return static_cast<size_t>(type) < kBits.size() ? kBits[type] : 0;
}

Factors factors_of(int type, const void* alpha, const void* beta) {
  const bool is_complex = type == kComplex32 || type == kComplex64;
  const bool is_known =
      is_complex || type == kReal16 || type == kReal32 || type == kReal64 || type == kInteger32;
  const uint8_t parts = is_complex ? 2 : 1;
  return {.alpha = alpha,
          .beta = beta,
          .part_size = static_cast<uint8_t>(is_known ? bits_of(type) / 8 / parts : 0),
          .parts = parts,
          .is_integer = type == kInteger32};
}

int factor_type(int compute_type, int result_type) {
  const bool is_complex = result_type == kComplex32 || result_type == kComplex64;
  const auto is_among = [&](std::initializer_list<int> numbers) {
    return std::ranges::count(numbers, compute_type) != 0;
  };
  if (is_among({64, 65})) return kReal16;
  if (is_among({68, 69, 74, 75, 77, 78})) return is_complex ? kComplex32 : kReal32;
  if (is_among({70, 71, 79})) return is_complex ? kComplex64 : kReal64;
  return is_among({72, 73}) ? kInteger32 : kNoType;
}

void add_operand(LibraryCall& call, const Operand& operand) {
  const log::OperandRecord& record = operand.record;
  if (record.is_empty()) return;
  if (record.element_bits == 0 || record.leading < 0) {
    call.has_unknown_operands = true;
  } else {
    call.operands.push_back(operand);
  }
}

}  // namespace cudaguard::cublas
