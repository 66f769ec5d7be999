#include "tools/report/replay/engine/dependence.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>
#include <utility>

namespace cudaguard::replay {
namespace {

/// For one block, over all its lanes. Made-up data can make a loop endless.
constexpr uint64_t kMostTrialAccesses = 1U << 19;
/// The first run of a block gets this part of the time, since each source needs one more like it.
constexpr int kRunsToAllowFor = 8;

/// How far one run of a block got.
struct TrialOutcome {
  uint64_t accesses = 0;
  bool met_unknown_data = false;
  bool was_cut_short = false;
};

/// What the first runs have read and written.
class Survey {
 public:
  struct Entry {
    DataSource source;
    bool is_in_doubt = false;
    uint64_t grew_at = 0;  ///< The count of this block's accesses when the reach last grew.
  };

  Survey(const Launch& launch, Doubt doubt) : doubt_(doubt) {
    uint64_t word = 0;
    for (size_t at = 0; at + sizeof word <= launch.arguments.size(); at += sizeof word) {
      std::memcpy(&word, &launch.arguments[at], sizeof word);
      pointers_.insert(word);
    }
  }

  void note(const Access& access, uint64_t accesses) {
    for_each_lane(access.step.lanes, [&](int lane) {
      const Object* object = access.holder(lane);
      if (!object || object->state != Object::kLive) return;
      const uint64_t address = access.addresses[lane];
      Entry& entry = entry_for(*object, address);
      if (access.writes()) return;
      entry.is_in_doubt = entry.is_in_doubt || doubt_ == Doubt::kAllData ||
                          !object->bytes.has_recorded(address - object->address, access.size);
      const uint64_t reach = address + access.size - entry.source.start;
      if (reach > entry.source.reach) entry.grew_at = accesses;
      entry.source.reach = std::max(entry.source.reach, reach);
    });
  }

  void end_block(const TrialOutcome& outcome) {
    for (auto& [key, entry] : entries) {
      const bool grew_lately = std::exchange(entry.grew_at, 0) > outcome.accesses / 2;
      entry.source.may_reach_further |= outcome.was_cut_short && grew_lately;
    }
  }

  std::map<std::pair<uint64_t, const Object*>, Entry> entries;  ///< By start and object.

 private:
  Entry& entry_for(const Object& object, uint64_t address) {
    const auto above = pointers_.upper_bound(address);
    const uint64_t start =
        std::max(above == pointers_.begin() ? 0 : *std::prev(above), object.address);
    const uint64_t end = above == pointers_.end() ? object.end() : std::min(*above, object.end());
    return entries.try_emplace({start, &object}, Entry{{start, end, object.id}}).first->second;
  }

  Doubt doubt_;
  std::set<uint64_t> pointers_;
};

/// Counts the accesses at known addresses, and ends the run at a limit.
class AccessCounter : public Checker {
 public:
  AccessCounter(Gaps& gaps, uint64_t limit, TrialOutcome& outcome, Survey* survey)
      : gaps_(gaps), limit_(limit), outcome_(outcome), survey_(survey) {}

  Mask on_access(const Access& access) override {
    if (outcome_.accesses >= limit_) {
      gaps_.out_of_time = true;
      return 0;
    }
    outcome_.accesses += std::popcount(access.step.lanes);
    outcome_.met_unknown_data = gaps_.unknown_data;
    if (survey_ && access.space == Space::kGlobal) survey_->note(access, outcome_.accesses);
    return 0;
  }

 private:
  Gaps& gaps_;
  uint64_t limit_;
  TrialOutcome& outcome_;
  Survey* survey_;
};

class Trials {
 public:
  Trials(Scene scene, Doubt doubt, std::span<MakeChecker* const> checkers, Deadline deadline)
      : scene_(std::move(scene)), doubt_(doubt), checkers_(checkers), deadline_(deadline) {
    for (Layer* layer : {&scene_.tensors, &scene_.buffers}) {
      for (Object& object : layer->objects()) object.bytes.pretend({});
    }
  }

  std::vector<DataSource> run(std::span<const uint64_t> blocks) {
    Survey survey(scene_.launch, doubt_);
    const auto slice = (deadline_ - std::chrono::steady_clock::now()) / kRunsToAllowFor;
    for (const uint64_t block : blocks) {
      const Deadline soon = std::chrono::steady_clock::now() + slice;
      survey.end_block(baselines_[block] = run_block(block, kMostTrialAccesses, soon, &survey));
    }
    std::vector<DataSource> sources;
    for (auto& [key, entry] : survey.entries) {
      if (!entry.is_in_doubt && doubt_ == Doubt::kLackingData) continue;
      // The scene is this class's own copy.
      Object& object = const_cast<Object&>(*key.second);
      const std::optional<bool> verdict =
          entry.is_in_doubt ? is_missed(object, entry.source) : false;
      entry.source.is_needed = verdict.value_or(false);
      if (verdict) sources.push_back(entry.source);
    }
    return sources;
  }

 private:
  TrialOutcome run_block(uint64_t block, uint64_t limit, Deadline deadline, Survey* survey) const {
    // No violation meets this goal, so none ends the block.
    const Violation nothing{.kind = Violation::kAssertion};
    Engine engine(scene_, {.kind = Goal::kFootprint, .defect = &nothing}, checkers_, deadline);
    TrialOutcome outcome;
    engine.add_listener(std::make_unique<AccessCounter>(engine.gaps, limit, outcome, survey));
    engine.run_block(block);
    outcome.was_cut_short = engine.gaps.out_of_time;
    if (!outcome.was_cut_short) outcome.met_unknown_data = engine.gaps.unknown_data;
    return outcome;
  }

  /// Empty if the time runs out first.
  std::optional<bool> is_missed(Object& object, const DataSource& source) {
    object.bytes.pretend(
        {source.start - object.address, source.end - object.address, doubt_ == Doubt::kAllData});
    std::optional<bool> verdict = false;
    for (const auto& [block, baseline] : baselines_) {
      const uint64_t limit = baseline.was_cut_short ? baseline.accesses : kMostTrialAccesses;
      const TrialOutcome outcome = run_block(block, limit, deadline_, nullptr);
      const bool is_late = std::chrono::steady_clock::now() > deadline_;
      const bool saw_less = !is_late && outcome.accesses < baseline.accesses;
      if (outcome.met_unknown_data && (!baseline.met_unknown_data || saw_less)) {
        verdict = true;
      } else if (is_late) {
        verdict.reset();
      }
      if (verdict.value_or(true)) break;
    }
    object.bytes.pretend({});
    return verdict;
  }

  Scene scene_;
  Doubt doubt_;
  std::span<MakeChecker* const> checkers_;
  Deadline deadline_;
  std::map<uint64_t, TrialOutcome> baselines_;  ///< By block.
};

}  // namespace

std::vector<DataSource> try_sources(const Scene& scene, std::span<const uint64_t> blocks,
                                    Doubt doubt, std::span<MakeChecker* const> checkers,
                                    Deadline deadline) {
  std::vector<uint64_t> distinct(blocks.begin(), blocks.end());
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  return Trials(scene, doubt, checkers, deadline).run(distinct);
}

}  // namespace cudaguard::replay
