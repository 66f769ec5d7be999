#include "shim/checks/redzones/redzones.hpp"

#include "shim/checks/redzones/zone_watch.hpp"

namespace cudaguard {
namespace {

/// A program may copy whole segments, and so their redzones.
bool may_cover_zones(const Memory& memory, const log::Extent& extent) {
  if (extent.written == 0 || !memory.allocation_at(extent.address)) return false;
  const auto buffer = memory.finest_at(extent.address);
  return !buffer || extent.span() > buffer->record.end() - extent.address;
}

}  // namespace

/// Only a launch whose memory may be read has them.
struct Redzones::Notes : LaunchNotes {
  Notes(const Memory& memory, CheckedLaunch& launch)
      : zones(memory, launch.reader), started_alone(launch.context.pending_launches.is_empty()) {}

  ZoneWatch zones;
  bool started_alone;
};

/// Lets a stale pointer fault as it would without the guard. The free waits for the whole context.
void Redzones::uncover(CheckedLaunch& launch, const Notes& notes, uint64_t address) {
  if (launch.site.intervention && notes.started_alone && memory_.quarantine.at(address) &&
      launch.reader.settle() == CUDA_SUCCESS)
    padding.uncover(address);
}

void Redzones::prepare_zones(CheckedLaunch& launch, Notes& notes) {
  // Another thread's copy, such as a data loader's, is soon over.
  constexpr std::chrono::milliseconds kLongestWaitForCopies{100};
  const auto patience = options_.async ? std::chrono::milliseconds(0)
                                       : std::min(options_.wait, kLongestWaitForCopies);
  notes.zones.prepare([&] { return probe_.is_quiet(launch.context, launch.stream, patience); });
}

void Redzones::prepare_launch(CheckedLaunch& launch) {
  if (!options_.redzones) return;
  // A graph may own freed blocks.
  if (!launch.pending.kernel->layout && !launch.context.dead) ++memory_.zone_epoch;
  if (!launch.may_read) return launch.miss(log::Gap::kUncheckedRedzone);
  Notes& notes = launch.keep<Notes>(memory_, launch);
  for (const Pointee& one : launch.pointees.all) {
    if (one.allocation->record.freed != 0) uncover(launch, notes, one.address);
  }
  notes.zones.choose(launch.pointees.all);
  prepare_zones(launch, notes);
}

void Redzones::before_launch(CheckedLaunch& launch) {
  auto* notes = launch.kept<Notes>();
  if (!notes) return;
  launch.reader.flush();
  std::vector<Damage> earlier = notes->zones.judge();
  // A second round fills the damaged zones again, and adds those of the buffers that the snapshots
  // point to.
  const LaunchValues* values = launch.pending.values.get();
  if (!earlier.empty() || (values && !values->pointers.empty())) {
    std::vector<Pointee> indirect;
    for (size_t i = 0; values && i < values->pointers.size(); ++i) {
      if (auto found = find_pointee(memory_, values->pointers[i]))
        indirect.push_back(*std::move(found));
    }
    notes->zones.choose(indirect);
    prepare_zones(launch, *notes);
    launch.reader.flush();
    std::ranges::move(notes->zones.judge(), std::back_inserter(earlier));
  }
  launch.miss(notes->zones.gap());
  launch.report_fault_of_reader(incidents_);
  for (const Damage& damage : earlier)
    incidents_.damage(launch.context, damage, nullptr, launch.site);
  for (const log::BufferRecord& freed : launch.freed_in_graph)
    uncover(launch, *notes, freed.address);
}

void Redzones::launch_submitted(CheckedLaunch& launch) {
  if (auto* notes = launch.kept<Notes>()) {
    notes->zones.inspect();
    launch.miss(notes->zones.gap());
  }
}

/// Whether no launch is pending that could reach this context's memory.
bool Redzones::is_only_work_near(const Context& context) const {
  return std::ranges::all_of(contexts_.all(), [&](const auto& other) {
    return other->pending_launches.is_empty() ||
           (other->device != context.device &&
            !contexts_.has_peer_access(other->handle, context.handle));
  });
}

void Redzones::launch_finished(CheckedLaunch& launch) {
  auto* notes = launch.kept<Notes>();
  if (!notes) return;
  launch.reader.flush();
  const std::vector<Damage> overruns = notes->zones.judge();
  launch.miss(notes->zones.gap());
  launch.report_fault_of_reader(incidents_);
  if (overruns.empty()) return;
  launch.has_finding = true;
  const bool was_alone = notes->started_alone && is_only_work_near(launch.context);
  for (const Damage& damage : overruns) {
    incidents_.damage(launch.context, damage, &launch.pending, launch.site,
                      was_alone ? 0 : uint32_t{log::kMoreInFlight});
  }
}

void Redzones::before_transfer(const CheckedCall<Transfer>& transfer) {
  const Intervention* intervention = transfer.site.intervention;
  if (intervention && intervention->result) return;  // The driver will not see it.
  const auto covers_zones = [&](const log::Extent& extent) {
    return may_cover_zones(memory_, extent);
  };
  if (std::ranges::any_of(transfer.call.extents, covers_zones)) ++memory_.zone_epoch;
}

/// It may have damage that no launch was caught at.
void Redzones::check_for_the_last_time(const CheckedCall<Free>& free,
                                       const ShadowMap::Ref& buffer) {
  if (!buffer->zone || buffer->zone->whole_at == 0 || free.context.dead) return;
  if (!free.site.may_use_device || probe_.has_open_capture() || !probe_.is_quiet(free.context))
    return recorder_.count(log::Gap::kUncheckedFree);
  DeviceReader reader(device_, free.context, StreamKey::of(CU_STREAM_LEGACY), false);
  ZoneWatch watch(memory_, reader);
  watch.watch(buffer);
  watch.inspect();
  reader.flush();
  for (const Damage& damage : watch.judge())
    incidents_.damage(free.context, damage, nullptr, free.site);
  if (watch.gap()) recorder_.count(log::Gap::kUncheckedFree);
}

void Redzones::before_free(const CheckedCall<Free>& free) {
  const uint64_t address = free.call.address;
  if (const auto live = memory_.buffers.live_at(address);
      live && live->record.address == address && !free.call.stream)
    check_for_the_last_time(free, live);
  // What is mapped there next is other memory.
  if (free.call.unmapped_size > 0) ++memory_.zone_epoch;
  if (!free.site.intervention) {
    memory_.quarantine.take(address, 1);
  } else if (memory_.quarantine.at(address)) {
    // The driver refuses a pointer into the middle of a buffer just as it refuses a second free.
    free.site.intervention->address = address | 1;
  }
}

}  // namespace cudaguard
