// The flow of control.
#include "tools/report/replay/checker.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace cudaguard::replay {
namespace {

using ptx::for_each_lane;

constexpr size_t kMostDefects = 16;

}  // namespace

Checker::Checker(const Scene& scene, const Goal& goal, Deadline deadline, bool finds_origins)
    : scene_(scene),
      goal_(goal),
      deadline_(deadline),
      runner_(*scene.kernel, scene.launch, *this, this),
      detours_(*scene.kernel),
      warps_((scene.launch.block.count() + ptx::kWarpSize - 1) / ptx::kWarpSize) {
  if (finds_origins) origins_.emplace();
}

BlockResult Checker::run_block(uint64_t number) {
  for (WarpState& warp : warps_) {
    warp.registers.reset(scene_.kernel->entry->rows);
    warp.registers.has_lost_lanes = false;
    for (KnownBytes& local : warp.local) local.forget();
  }
  shared_.forget();
  shared_is_spoilt_ = false;
  global_.reset();
  const ptx::Status status = runner_.run(number).status;
  if (status != ptx::Status::kFinished && status != ptx::Status::kStopped) {
    gaps.add({.obstacle = status == ptx::Status::kDeadlock
                              ? "its threads wait for each other"
                              : "it makes a call that cannot be followed"});
  }
  return std::exchange(result_, {});
}

bool Checker::keep_running(bool waiting) {
  if (waiting) gaps.unknown_data = true;
  if (std::chrono::steady_clock::now() > deadline_) gaps.out_of_time = true;
  return !waiting && !gaps.out_of_time;
}

ptx::Observer::Verdict Checker::on_instruction(ptx::Warp& warp, const ptx::Instruction& in,
                                               Mask path, Mask lanes) {
  Registers& registers = state(warp).registers;
  const Role role = in.role;
  if (in.guarded) {
    if (const Mask unsure = registers.unknown(warp, in.guard) & path)
      return detour(warp, in, unsure);
    if (origins_ && role >= Role::kBranch) {
      for_each_lane(path, [&](int lane) {
        origins_->of_way(warp, lane) = origins_->of(warp, in.guard, lane);
      });
    }
    if (lanes == 0) return {};
  }
  if (role >= Role::kLoad)
    return role <= Role::kAsyncCopy ? access(warp, in, lanes) : control(warp, in, lanes);
  if (origins_) origins_->follow(warp, in, lanes);
  registers.follow(warp, in, lanes);
  return {};
}

ptx::Observer::Verdict Checker::control(ptx::Warp& warp, const ptx::Instruction& in, Mask lanes) {
  Registers& registers = state(warp).registers;
  switch (in.role) {
    case Role::kIndexedBranch: {
      const Mask unsure = registers.unknown(warp, in.source(0)) & lanes;
      return unsure != 0 ? detour(warp, in, unsure) : Verdict{};
    }
    case Role::kCall: return call(warp, in, lanes);
    case Role::kReturn: give_back(warp, in, lanes); return {};
    case Role::kService:
      for (const ptx::Slot slot : in.call->results) {
        for_each_lane(lanes, [&](int lane) {
          state(warp).local[lane].set(warp.local_base() + slot.offset, slot.size, false);
        });
      }
      return {.skipped = lanes};
    case Role::kBlockBarrier: registers.follow(warp, in, lanes); return {};
    case Role::kAssertion: assertion(warp, in, lanes); return lose(warp, lanes);
    case Role::kMemoryBarrier:
    case Role::kUnsupported:
      gaps.add({.obstacle = "it has the instruction " + std::string(in.text)});
      [[fallthrough]];
    case Role::kTrap: return lose(warp, lanes);
    default: return {};
  }
}

ptx::Observer::Verdict Checker::detour(ptx::Warp& warp, const ptx::Instruction& in, Mask lanes) {
  const Detour& way = detours_.around(in);
  if (in.role >= Role::kLoad) gaps.unknown_data = true;
  if (!way.end) return lose(warp, lanes);
  WarpState& own = state(warp);
  for (const uint32_t row : way.rows) own.registers.set(warp, row, lanes, lanes);
  own.registers.carry |= lanes;
  if (way.writes_global) global_.spoil(nullptr);
  if (way.writes_shared) shared_is_spoilt_ = true;
  if (way.writes_local) for_each_lane(lanes, [&](int lane) { own.local[lane].forget(); });
  if (origins_) for_each_lane(lanes, [&](int lane) { origins_->of_way(warp, lane) = {}; });
  warp.proceed(lanes, way.end - &in);
  return {.taken = lanes};
}

/// Ends these lanes. On hardware they may have gone on, and written anything.
ptx::Observer::Verdict Checker::lose(ptx::Warp& warp, Mask lanes) {
  state(warp).registers.has_lost_lanes = true;
  shared_is_spoilt_ = true;
  global_.spoil(nullptr);
  warp.exit(lanes);
  return {.taken = lanes};
}

void Checker::pass_slots(const ptx::Warp& warp, int lane, uint32_t from_base,
                         std::span<const ptx::Slot> from, uint32_t to_base,
                         std::span<const ptx::Slot> to) {
  for (size_t i = 0; i < std::min(from.size(), to.size()); ++i) {
    const uint32_t source = from_base + from[i].offset;
    const uint32_t target = to_base + to[i].offset;
    state(warp).local[lane].copy(source, target, std::min(from[i].size, to[i].size));
    for (uint32_t at = 0; origins_ && at < to[i].size; ++at) {
      origins_->in_memory(warp, ptx::Space::kLocal, target + at, lane) =
          origins_->in_memory(warp, ptx::Space::kLocal, source + at, lane);
    }
  }
}

ptx::Observer::Verdict Checker::call(ptx::Warp& warp, const ptx::Instruction& in, Mask lanes) {
  const ptx::CallInfo& site = *in.call;
  Registers& registers = state(warp).registers;
  const auto& functions = scene_.kernel->functions;
  const auto callee_of = [&](int lane) -> const ptx::Function* {
    if (site.callee) return site.callee;
    const auto found = functions.find(warp.read(in.source(0))[lane]);
    const bool is_known = (registers.unknown(warp, in.source(0)) >> lane & 1) == 0;
    return is_known && found != functions.end() ? &found->second : nullptr;
  };
  Mask unsure = 0;
  for_each_lane(lanes, [&](int lane) { unsure |= Mask{!callee_of(lane)} << lane; });
  if (unsure != 0) return detour(warp, in, unsure);
  for_each_lane(lanes, [&](int lane) {
    const ptx::Function& callee = *callee_of(lane);
    std::vector<LocalFrame>& callers = state(warp).callers[lane];
    while (!callers.empty() && callers.back().base >= warp.local_base()) callers.pop_back();
    callers.push_back({warp.local_base(), site.caller});
    registers.open_frame(warp.first_row() + site.caller->rows, callee.rows, Mask{1} << lane);
    pass_slots(warp, lane, warp.local_base(), site.arguments,
               warp.local_base() + site.caller->local_size, callee.parameters);
  });
  return {};
}

void Checker::give_back(const ptx::Warp& warp, const ptx::Instruction& in, Mask lanes) {
  for_each_lane(lanes, [&](int lane) {
    const ptx::CallInfo& site = warp.call_site(lane);
    pass_slots(warp, lane, warp.local_base(), in.call->results,
               warp.local_base() - site.caller->local_size, site.results);
  });
}

void Checker::assertion(ptx::Warp& warp, const ptx::Instruction& in, Mask lanes) {
  const int lane = std::countr_zero(lanes);
  uint32_t line = 0;
  const ptx::Slot slot = in.call->arguments[2];
  std::memcpy(&line, warp.local_slot(lane, slot), std::min<size_t>(slot.size, sizeof line));
  if (goal_.kind != Goal::kAssertion || (goal_.assertion_line != 0 && line != goal_.assertion_line))
    return;
  report(warp, in, lane,
         {.kind = Violation::kAssertion,
          .origin = origins_ ? Origins::if_single(origins_->of_way(warp, lane)) : std::nullopt});
}

bool Checker::meets_goal(const Violation& violation) const {
  switch (goal_.kind) {
    case Goal::kFault:
      return violation.kind != Violation::kMisaligned && !violation.may_be_in_slack() &&
             (violation.space != ptx::Space::kGlobal || !violation.object ||
              scene_.would_fault(violation.address));
    case Goal::kMisalignment: return violation.kind == Violation::kMisaligned;
    case Goal::kAssertion: return violation.kind == Violation::kAssertion;
    case Goal::kDamage:
      if (!violation.writes || violation.space != ptx::Space::kGlobal) return false;
      if (!goal_.zone_owner) return goal_.damaged_byte - violation.address < violation.size;
      return violation.object && violation.object->address == *goal_.zone_owner &&
             violation.address <= goal_.last_damaged_byte &&
             violation.address + violation.size > goal_.damaged_byte;
    // Hardware raised no error, so it cannot have made such an access.
    default:
      return violation.kind != Violation::kMisaligned && violation.kind != Violation::kUnmapped;
  }
}

void Checker::report(const ptx::Warp& warp, const ptx::Instruction& in, int lane,
                     Violation violation) {
  if (goal_.kind == Goal::kFootprint) {
    if (violation.is_same_defect(*goal_.defect)) footprint.add(violation.address, violation.size);
    return;
  }
  violation.instruction = &in;
  violation.block = warp.block_index();
  violation.thread = warp.thread_index(lane);
  std::vector<Violation>& known = result_.violations;
  result_.met_goal = meets_goal(violation);
  const auto is_same = [&](const Violation& other) { return other.is_same_defect(violation); };
  if (result_.met_goal ||
      (known.size() < kMostDefects && std::none_of(known.begin(), known.end(), is_same))) {
    known.push_back(violation);
  }
  if (result_.met_goal) warp.fail(ptx::Status::kStopped, lane);
}

}  // namespace cudaguard::replay
