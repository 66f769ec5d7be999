#include "tools/report/replay/ptx/detours.hpp"

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

namespace cudaguard::replay {
namespace {

using Instructions = std::span<const ptx::Instruction>;

constexpr uint32_t kNowhere = ~0U;

/// `code.size()` stands for the function's end. A failed assertion leads nowhere: if the thread
/// went on at all, it took the other way.
std::vector<uint32_t> successors(Instructions code, uint32_t at) {
  const ptx::Instruction& in = code[at];
  std::vector<uint32_t> next;
  switch (in.role) {
    case Role::kBranch: next = {static_cast<uint32_t>(at + in.offset)}; break;
    case Role::kIndexedBranch:
      next.resize(in.mode);
      std::iota(next.begin(), next.end(), at + 1);
      break;
    case Role::kExit:
    case Role::kReturn: next = {static_cast<uint32_t>(code.size())}; break;
    case Role::kAssertion:
    case Role::kTrap: break;
    default: return {at + 1};
  }
  if (in.guarded) next.push_back(at + 1);
  return next;
}

/// Those from which the end can be reached, the end itself last.
std::vector<uint32_t> postorder_from_the_end(Instructions code) {
  const auto end = static_cast<uint32_t>(code.size());
  std::vector<std::vector<uint32_t>> predecessors(end + 1);
  for (uint32_t at = 0; at < end; ++at) {
    for (const uint32_t next : successors(code, at)) predecessors[next].push_back(at);
  }
  std::vector<uint32_t> order;
  std::vector<bool> seen(end + 1);
  for (std::vector<uint32_t> path = {end}; !path.empty();) {
    std::vector<uint32_t>& left = predecessors[path.back()];
    if (left.empty()) {
      order.push_back(path.back());
      path.pop_back();
      continue;
    }
    const uint32_t earlier = left.back();
    left.pop_back();
    if (!seen[earlier]) path.push_back(earlier);
    seen[earlier] = true;
  }
  return order;
}

/// The iterative algorithm of Cooper, Harvey and Kennedy, on the reversed graph.
std::vector<uint32_t> post_dominators(Instructions code) {
  const std::vector<uint32_t> order = postorder_from_the_end(code);
  std::vector<uint32_t> rank(code.size() + 1);
  for (uint32_t i = 0; i < order.size(); ++i) rank[order[i]] = i;
  std::vector<uint32_t> meeting(code.size() + 1, kNowhere);
  meeting.back() = code.size();
  const auto common = [&](uint32_t a, uint32_t b) {
    while (a != b) {
      uint32_t& lower = rank[a] < rank[b] ? a : b;
      lower = meeting[lower];
    }
    return a;
  };
  for (bool changed = true; std::exchange(changed, false);) {
    for (auto at = order.rbegin() + 1; at != order.rend(); ++at) {
      uint32_t found = kNowhere;
      for (const uint32_t next : successors(code, *at)) {
        if (meeting[next] != kNowhere) found = found == kNowhere ? next : common(found, next);
      }
      changed = std::exchange(meeting[*at], found) != found || changed;
    }
  }
  return meeting;
}

/// False if its effects are not known.
bool add_effects(const ptx::Instruction& in, Detour& detour) {
  for (size_t i = 0; i < in.destination_count; ++i) detour.rows.push_back(in.operands[i].row);
  const Role role = in.role;
  const bool stores = role == Role::kStore || role == Role::kAtomic || role == Role::kAsyncCopy;
  const auto may_write = [&](ptx::Space space) {
    return role == Role::kCall ||
           (stores && (in.space == space || in.space == ptx::Space::kGeneric));
  };
  // A thread that polls is waiting for other blocks to write.
  detour.writes_global = detour.writes_global || may_write(ptx::Space::kGlobal) || in.polls;
  detour.writes_shared = detour.writes_shared || may_write(ptx::Space::kShared);
  detour.writes_local = detour.writes_local || may_write(ptx::Space::kLocal);
  return role < Role::kMemoryBarrier;  // The replay cannot follow the roles from there on.
}

}  // namespace

const ptx::Function& function_holding(const ptx::Kernel& kernel,
                                      const ptx::Instruction& instruction) {
  for (const auto& [address, function] : kernel.functions) {
    const ptx::Instruction* start = function.code.data();
    if (!std::less<>()(&instruction, start) &&
        std::less<>()(&instruction, start + function.code.size()))
      return function;
  }
  return *kernel.entry;
}

const Detour& Detours::around(const ptx::Instruction& instruction) {
  const auto [entry, added] = detours_.try_emplace(&instruction);
  Detour& detour = entry->second;
  if (!added) return detour;
  const ptx::Function& function = function_holding(kernel_, instruction);
  std::vector<uint32_t>& meetings = meetings_[&function];
  if (meetings.empty()) meetings = post_dominators(function.code);
  const auto start = static_cast<uint32_t>(&instruction - function.code.data());
  const uint32_t end = meetings[start];
  if (end >= function.code.size()) return detour;

  std::vector<bool> seen(function.code.size() + 1);
  seen[start] = seen[end] = seen.back() = true;
  for (std::vector<uint32_t> left = {start}; !left.empty();) {
    const uint32_t at = left.back();
    left.pop_back();
    if (!add_effects(function.code[at], detour)) return detour;
    for (const uint32_t next : successors(function.code, at)) {
      if (!seen[next]) left.push_back(next);
      seen[next] = true;
    }
  }
  std::sort(detour.rows.begin(), detour.rows.end());
  detour.rows.erase(std::unique(detour.rows.begin(), detour.rows.end()), detour.rows.end());
  detour.end = &function.code[end];
  return detour;
}

}  // namespace cudaguard::replay
