#include "shim/checks/audit/audit.hpp"

#include "shim/base/launcher.hpp"

namespace cudaguard {

void Audit::consider(const CheckedLaunch& launch) {
  const Recorder::Layout& layout = launch.pending.kernel->layout;
  if (!options_.replay || !layout || launch.has_finding) return;
  // Poison shows a write to a freed buffer, but only a replay shows a read. Only whole parameters
  // count, since a struct's padding is full of stale pointers.
  const auto is_freed_argument = [&](const Pointee& one) {
    return one.allocation->record.freed != 0 && (*layout)[one.parameter].size == sizeof one.address;
  };
  if (options_.audit || std::ranges::any_of(launch.pointees.all, is_freed_argument))
    add(launch.context, launch.pending, launch.pointees.all);
}

void Audit::add(const Context& context, const PendingLaunch& launch,
                std::span<const Pointee> pointees) {
  const log::OperationRecord& record = launch.operation.record;
  std::string key;
  const auto add_to_key = [&](const auto& part) { key += log::bytes_of(&part); };
  add_to_key(record.symbol);
  add_to_key(record.code);
  add_to_key(record.grid);
  add_to_key(record.block);
  add_to_key(record.shared_bytes);
  for (const Pointee& one : pointees) {
    const ShadowMap::Ref& buffer = one.holder();
    if (!buffer || (buffer->record.freed == 0 && !one.is_inside())) continue;
    add_to_key(std::array<uint64_t, 3>{buffer->record.size, one.address - buffer->record.address,
                                       buffer->record.freed != 0});
  }

  const std::lock_guard lock(mutex_);
  log::IncidentRecord* written = nullptr;
  if (const auto known = recorded_.find(key); known != recorded_.end()) {
    written = known->second;
    if (written) ++written->count;
  } else if (recorded_.size() < kMostLaunches) {
    written = recorded_.emplace(key, incidents_.audit(context, launch)).first->second;
    if (is_empty_.exchange(false)) Launcher::get().add(&RunSlot::owes_audit);
  }
  if (!written) recorder_.count(log::Gap::kNotAudited);
}

}  // namespace cudaguard
