#include "tools/report/diagnose/oversized.hpp"

namespace cudaguard::report {
namespace {

using log::OperandRecord;

/// In the order of Operand::size_names.
constexpr std::array kOperandSizes = {&OperandRecord::length, &OperandRecord::lines,
                                      &OperandRecord::leading, &OperandRecord::batches,
                                      &OperandRecord::stride};

OperandRecord::Offset product_of(int64_t a, int64_t b) { return OperandRecord::Offset{a} * b; }

/// The operand if the size of this name had another value. A leading dimension or stride that left
/// no gap was most likely computed from that size, so it follows.
OperandRecord resized(const Operand& operand, const std::string& name, int64_t value) {
  const OperandRecord& old = operand.record;
  OperandRecord changed = old;
  for (size_t i = 0; i < kOperandSizes.size(); ++i) {
    if (operand.size_names[i] == name) changed.*kOperandSizes[i] = value;
  }
  if (old.leading == old.length && changed.length != old.length) changed.leading = changed.length;
  if (old.stride == product_of(old.leading, old.lines) && changed.stride == old.stride)
    changed.stride = static_cast<int64_t>(product_of(changed.leading, changed.lines));
  return changed;
}

/// The last line and the last matrix may or may not have their gaps.
bool fills_its_room(const OperandRecord& operand) {
  const OperandRecord::Offset room = OperandRecord::Offset{operand.room_end} - operand.address;
  return operand.fits() &&
         (operand.end() == operand.room_end ||
          operand.bytes(operand.batches > 1 && operand.stride > 0
                            ? product_of(operand.batches, operand.stride)
                            : product_of(operand.lines, operand.leading)) == room);
}

/// Lines and matrices must not come to overlap.
OperandRecord::Offset least_value(const OperandRecord& operand, int64_t OperandRecord::*size) {
  if (size == &OperandRecord::leading) return operand.length;
  if (size == &OperandRecord::stride)
    return product_of(operand.lines, operand.leading) - operand.leading + operand.length;
  return 1;
}

}  // namespace

std::vector<Oversized> oversized_in(std::span<const Operand> operands) {
  const Operand& first = operands.front();
  std::vector<Oversized> best;
  ptrdiff_t most_filled = -1;
  for (size_t i = 0; i < kOperandSizes.size(); ++i) {
    const std::string& name = first.size_names[i];
    const auto cures = [&](int64_t value) {
      return std::ranges::all_of(operands, [&](const Operand& one) {
        const bool has_this_size = std::ranges::count(one.size_names, name) != 0;
        return !has_this_size || one.record.room_end == 0 || resized(one, name, value).fits();
      });
    };
    const int64_t value = first.record.*kOperandSizes[i];
    const OperandRecord::Offset least = least_value(first.record, kOperandSizes[i]);
    if (name.empty() || least < 1 || least >= value || !cures(static_cast<int64_t>(least)))
      continue;
    auto fitting = static_cast<int64_t>(least);
    for (int64_t too_large = value; too_large - fitting > 1;) {
      const int64_t middle = fitting + (too_large - fitting) / 2;
      (cures(middle) ? fitting : too_large) = middle;
    }
    const ptrdiff_t filled = std::ranges::count_if(
        operands, [&](const Operand& one) { return fills_its_room(resized(one, name, fitting)); });
    if (filled > most_filled) best.clear();
    most_filled = std::max(most_filled, filled);
    if (filled == most_filled) best.push_back({name, value, fitting});
  }
  return best;
}

}  // namespace cudaguard::report
