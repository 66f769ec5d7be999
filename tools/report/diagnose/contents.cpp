#include "tools/report/diagnose/contents.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "common/format/options.hpp"

namespace cudaguard::report {
namespace {

using log::Omission;

Contents summarize(log::Scalar type, std::string_view bytes) {
  Contents contents{.type = type};
  const size_t width = log::info(type).size;
  for (; bytes.size() >= width; bytes.remove_prefix(width)) {
    const Number number = number_of_bits(type, log::from_bytes<uint64_t>(bytes.substr(0, width)));
    ++contents.elements;
    if (const double* real = std::get_if<double>(&number); real && !std::isfinite(*real)) {
      ++(std::isnan(*real) ? contents.nans : contents.infinities);
      continue;
    }
    contents.lowest = std::min(contents.lowest.value_or(number), number);
    contents.highest = std::max(contents.highest.value_or(number), number);
  }
  return contents;
}

struct Wanted {
  uint64_t largest_kb = 0;
  uint64_t largest_index_kb = 0;
  uint64_t budget_kb = 0;
  size_t missing = 0;
};

/// Indices are copied first, so their budget need not cover the rest.
Wanted wanted_for(const Evidence& evidence, Evidence::Moment launch, bool only_indices) {
  Wanted wanted;
  for (const Use& use : evidence.incident.uses) {
    const log::UseRecord& record = use.record;
    const bool holds_indices = (record.flags & log::kHoldsIndices) != 0;
    const uint64_t size_kb = kilobytes(record.size);
    if (record.operation.sequence != launch.sequence || record.omission == Omission::kImpossible ||
        (only_indices && !holds_indices) || size_kb > kLargestValuesKb) {
      continue;
    }
    wanted.budget_kb += std::max<uint64_t>(size_kb, kLeastSnapshotCostKb);
    if (record.omission != Omission::kNone) ++wanted.missing;
    if (record.omission != Omission::kTooLarge) continue;
    uint64_t& largest = holds_indices ? wanted.largest_index_kb : wanted.largest_kb;
    largest = std::max(largest, size_kb);
  }
  return wanted;
}

}  // namespace

Number number_of_bits(log::Scalar type, uint64_t bits) {
  if (log::is_float(type)) return log::float_value(type, bits);
  if (type == log::Scalar::kUint64) return bits;
  return log::integer_value(type, bits);
}

log::Scalar element_type(const Pointer& pointer) {
  return pointer.pointee == log::Scalar::kUnknown && pointer.buffer && pointer.buffer->tensor
             ? log::scalar_of_dtype(pointer.buffer->tensor->dtype)
             : pointer.pointee;
}

void read_contents(const Evidence& evidence, Evidence::Moment launch, Pointer& pointer) {
  if (pointer.target != Target::kLive) return;
  const Buffer& buffer = *pointer.buffer;
  const auto use = std::find_if(evidence.incident.uses.begin(), evidence.incident.uses.end(),
                                [&](const Use& one) {
                                  return one.record.buffer == buffer.record->allocated &&
                                         one.record.operation.sequence == launch.sequence;
                                });
  if (use == evidence.incident.uses.end() || use->before.empty()) return;
  const log::Scalar type = element_type(pointer);
  if (type == log::Scalar::kUnknown) return;
  const std::string_view bytes = std::string_view(use->before).substr(0, buffer.record->size);
  const size_t skew = (pointer.address - buffer.address) % log::info(type).size;
  pointer.contents = summarize(type, bytes.substr(std::min(skew, bytes.size())));
  pointer.contents->untouched =
      (use->record.flags & (log::kFirstUse | log::kAfterGap)) == log::kFirstUse &&
      buffer.record->kind != log::BufferKind::kGlobal;
}

std::string advice_on_snapshots(const Evidence& evidence, const Operation& launch) {
  const uint32_t budget_kb = evidence.incident.record.values_budget_kb;
  if (budget_kb == 0) return {};
  Wanted wanted = wanted_for(evidence, launch.record, false);
  if (wanted.budget_kb > kLargestValuesKb) {
    const Wanted indices = wanted_for(evidence, launch.record, true);
    if (indices.missing > 0) wanted = indices;
  }
  std::vector<std::string> options;
  if (wanted.largest_kb > 0) options.push_back(fmt::format("values_kb={}", wanted.largest_kb));
  if (wanted.largest_index_kb > 0) {
    options.push_back(fmt::format("values_index_kb={}", wanted.largest_index_kb));
  }
  if (wanted.missing > 0 && wanted.budget_kb > budget_kb) {
    options.push_back(
        fmt::format("values_budget_kb={}", std::min<uint64_t>(wanted.budget_kb, kLargestValuesKb)));
  }
  if (options.empty()) return {};
  return fmt::format("To see the values in {} too large to copy, run with {}={}",
                     wanted.missing == 1 ? "the buffer that was" : "the buffers that were",
                     kOptionsVariable, fmt::join(options, ":"));
}

}  // namespace cudaguard::report
