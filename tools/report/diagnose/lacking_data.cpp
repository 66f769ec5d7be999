#include "tools/report/diagnose/lacking_data.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "common/format/options.hpp"
#include "tools/report/diagnose/contents.hpp"
#include "tools/report/diagnose/pointer_verdicts.hpp"
#include "tools/report/diagnose/tensors.hpp"
#include "tools/report/diagnose/wording.hpp"

namespace cudaguard::report {
namespace {

LackingData lacking_at(const Evidence& evidence, const log::BufferRecord& record, uint64_t address,
                       const Operation& launch) {
  for (size_t i = 0; launch.arguments && i < launch.arguments->size(); ++i) {
    const Argument& argument = (*launch.arguments)[i];
    for (const Pointer& pointer : argument.pointers) {
      if (pointer.address == address && pointer.buffer)
        return {*pointer.buffer, address - record.address, label_of(i, argument, pointer)};
    }
  }
  LackingData lacking{evidence.describe(record, launch.record), address - record.address};
  attach_tensor(evidence.incident, lacking.buffer, address);
  return lacking;
}

std::string list_of(std::span<const LackingData> all) {
  constexpr size_t kMostNamed = 3;
  std::vector<std::string> names;
  for (const LackingData& one : all.first(std::min(all.size(), kMostNamed))) {
    const std::string place = one.offset == 0 ? "" : fmt::format("from byte {} of ", one.offset);
    names.push_back(one.argument.empty()
                        ? named(one.buffer)
                        : fmt::format("{} ({}{})", one.argument, place, named(one.buffer)));
  }
  if (all.size() > kMostNamed) names.push_back(fmt::format("{} more", all.size() - kMostNamed));
  return fmt::format("{}", fmt::join(names, " and "));
}

/// The limits under which one launch's snapshots hold all that has been asked for.
class Limits {
 public:
  Limits(const Evidence& evidence, const Operation& launch) : launch_(launch) {
    for (const Use& use : evidence.incident.uses) {
      if (use.record.operation.sequence == launch.record.sequence)
        uses_[use.record.buffer] = &use.record;
    }
  }

  /// Returns why no limit would do, or nothing.
  std::string raise_for(const LackingData& data, const replay::DataSource& source) {
    const log::BufferRecord& buffer = *data.buffer.record;
    if (space_of(data.buffer) != "device")
      return fmt::format("cudaguard never copies {} memory.", space_of(data.buffer));
    const auto use = uses_.find(buffer.allocated);
    if (use == uses_.end())
      return "cudaguard copies only what an argument or its table of pointers leads to.";
    if (use->second->omission == log::Omission::kImpossible)
      return "cudaguard could not read it before the launch.";
    if (const uint64_t size_kb = kilobytes(buffer.size); size_kb <= kLargestValuesKb) {
      uint64_t& limit = holds_indices(*use->second) ? index_kb_ : whole_kb_;
      if (use->second->omission == log::Omission::kTooLarge) limit = std::max(limit, size_kb);
      return {};
    }
    // The trial ran on made-up data, so the real launch may read further.
    const uint64_t rest_kb = kilobytes(source.end - source.start);
    const uint64_t reach_kb = kilobytes(source.reach);
    if (data.argument.empty() || reach_kb > kLargestValuesKb)
      return fmt::format("cudaguard keeps at most {} MiB at an argument.", kLargestValuesKb >> 10);
    const uint64_t ample_kb = source.may_reach_further ? rest_kb : std::bit_ceil(reach_kb);
    window_kb_ = std::max(window_kb_, std::min({ample_kb, rest_kb, uint64_t{kLargestValuesKb}}));
    return {};
  }

  std::string as_options(uint64_t budget_kb) const {
    std::vector<std::string> options;
    const auto add = [&](const char* key, uint64_t value) {
      if (value > 0) options.push_back(fmt::format("{}={}", key, value));
    };
    add("values_kb", whole_kb_);
    add("values_index_kb", index_kb_);
    add("values_window_kb", window_kb_);
    const uint64_t needed_kb = std::min<uint64_t>(cost_kb(), kLargestValuesKb);
    add("values_budget_kb", needed_kb > budget_kb ? needed_kb : 0);
    return fmt::format("{}", fmt::join(options, ":"));
  }

 private:
  static bool holds_indices(const log::UseRecord& use) {
    return (use.flags & log::kHoldsIndices) != 0;
  }

  /// A higher limit also lets in other buffers, which may have their turn first.
  uint64_t cost_kb() const {
    uint64_t total = 0;
    for (const auto& [buffer, use] : uses_) {
      if (use->omission == log::Omission::kImpossible) continue;
      const uint64_t size_kb = kilobytes(use->size);
      if (use->omission != log::Omission::kTooLarge ||
          size_kb <= std::max(whole_kb_, holds_indices(*use) ? index_kb_ : 0)) {
        total += std::max<uint64_t>(size_kb, kLeastSnapshotCostKb);
      } else if (window_kb_ > 0) {
        total += pointers_into(buffer) *
                 std::max<uint64_t>(std::min(size_kb, window_kb_), kLeastSnapshotCostKb);
      }
    }
    return total;
  }

  size_t pointers_into(log::Sequence buffer) const {
    size_t count = 0;
    for (size_t i = 0; launch_.arguments && i < launch_.arguments->size(); ++i) {
      count += std::ranges::count_if((*launch_.arguments)[i].pointers, [&](const Pointer& one) {
        return one.buffer && one.buffer->record && one.buffer->record->allocated == buffer;
      });
    }
    return count;
  }

  const Operation& launch_;
  std::map<log::Sequence, const log::UseRecord*> uses_;
  uint64_t whole_kb_ = 0;
  uint64_t index_kb_ = 0;
  uint64_t window_kb_ = 0;
};

}  // namespace

void explain_lacking_data(const Evidence& evidence, const replay::Replay& replay,
                          const Operation& launch, ReplayStatus& status) {
  if (!replay.scene) return;
  Limits limits(evidence, launch);
  std::string hindrance;
  for (const replay::DataSource& source : find_lacking_data(*replay.scene, replay.findings)) {
    status.lacking.push_back(
        lacking_at(evidence, replay.buffers[source.object_id], source.start, launch));
    const LackingData& data = status.lacking.back();
    std::string why = data.buffer.record ? limits.raise_for(data, source) : "";
    if (!why.empty()) hindrance = std::move(why);
  }
  if (status.lacking.empty()) return;
  const std::string lack = "depend on data that was not kept: " + list_of(status.lacking);
  status.reason = status.result == ReplayStatus::kUnknownData
                      ? "some addresses or branches " + lack
                      : status.reason + ", and some addresses or branches " + lack;
  // These have no snapshots at all, which the next step tells.
  if (launch.is_node() || evidence.process.has(log::kAsync)) return;
  const uint32_t budget_kb = evidence.incident.record.values_budget_kb;
  status.options = budget_kb == 0 ? "values=on" : limits.as_options(budget_kb);
  if (!status.options.empty()) {
    status.advice = fmt::format("To keep the data that the replay lacked, run with {}={}",
                                kOptionsVariable, status.options);
  } else if (!hindrance.empty()) {
    status.advice = "No option keeps the data that the replay lacked: " + hindrance;
  }
}

}  // namespace cudaguard::report
