#include "shim/guard/launch_memory.hpp"

#include "shim/checks/redzones/padding.hpp"

namespace cudaguard {

void LaunchMemory::report_fault() {
  if (reader_.fault() == CUDA_SUCCESS) return;
  services_.incidents.device_error(context_, reader_.fault(), site_, log::kDuringSnapshot);
}

// The free waits for the whole context.
void LaunchMemory::uncover(uint64_t address) {
  if (may_read_ && site_.intervention && started_alone_ &&
      services_.recorder.quarantine().at(address) && reader_.settle() == CUDA_SUCCESS) {
    Padding(services_).uncover(address);
  }
}

/// Only whole parameters count, since a struct's padding is full of stale pointers.
void LaunchMemory::find_freed_arguments(const PendingLaunch& launch) {
  const Recorder::Layout& layout = launch.kernel->layout;
  for (const Pointee& one : pointees_.all) {
    if (one.allocation->record.freed == 0) continue;
    uncover(one.address);
    has_freed_argument_ |= layout && (*layout)[one.parameter].size == sizeof one.address;
  }
}

void LaunchMemory::prepare_zones() {
  // Another thread's copy, such as a data loader's, is soon over.
  constexpr std::chrono::milliseconds kLongestWaitForCopies{100};
  const Options& options = services_.options;
  const auto patience =
      options.async ? std::chrono::milliseconds(0) : std::min(options.wait, kLongestWaitForCopies);
  zones_.prepare([&] { return services_.probe.is_quiet(context_, stream_, patience); });
}

void LaunchMemory::judge_zones() {
  reader_.flush();
  std::ranges::move(zones_.judge(), std::back_inserter(earlier_damage_));
}

void LaunchMemory::before(PendingLaunch& launch, bool may_wait) {
  const Options& options = services_.options;
  if (!options.values && !options.redzones && !options.audit) return;
  Recorder& recorder = services_.recorder;
  if (!launch.kernel->layout) ++recorder.zone_epoch;  // A graph may own freed blocks.
  pointees_ = find_pointees(recorder, options, *launch.kernel, launch.operation.tail);
  may_read_ = may_wait && context_.handle == site_.context && site_.may_use_device;
  started_alone_ = context_.pending_launches.is_empty();
  find_freed_arguments(launch);

  // The zones' jobs go with the first batch of snapshots, if there is one.
  const bool has_zones = options.redzones && may_read_;
  if (has_zones) {
    zones_.choose(pointees_.all);
    prepare_zones();
  }
  if (options.values) {
    launch.values = services_.values.before_launch(*launch.kernel, launch.operation, pointees_.all,
                                                   may_read_ ? &reader_ : nullptr);
  }
  if (has_zones) judge_zones();
  if (has_zones &&
      (!earlier_damage_.empty() || (launch.values && !launch.values->pointers.empty()))) {
    std::vector<Pointee> indirect;
    for (size_t i = 0; launch.values && i < launch.values->pointers.size(); ++i) {
      if (auto found = find_pointee(recorder, launch.values->pointers[i]))
        indirect.push_back(*std::move(found));
    }
    zones_.choose(indirect);
    prepare_zones();
    judge_zones();
  }
  report_fault();
  for (const Damage& damage : earlier_damage_)
    services_.incidents.damage(context_, damage, nullptr, site_);
}

void LaunchMemory::finished(const PendingLaunch& launch) {
  // Some kernels let through a weight that a later one refuses.
  const auto must_assert = [](const BadValues& found) {
    return found.record.family != log::Family::kSampleWeight;
  };
  if (launch.values && std::any_of(launch.values->bad_values.begin(),
                                   launch.values->bad_values.end(), must_assert)) {
    launch.kernel->torch.contradict();
  }
  reader_.end_following();
  reader_.flush();
  const std::vector<Damage> overruns = zones_.judge();
  report_fault();
  if (overruns.empty()) return audit(launch);
  const auto contexts = services_.contexts.all();
  const bool alone =
      started_alone_ && std::all_of(contexts.begin(), contexts.end(), [&](const auto& other) {
        return other->pending_launches.is_empty() ||
               (other->device != context_.device &&
                !services_.contexts.has_peer_access(other->handle, context_.handle));
      });
  for (const Damage& damage : overruns) {
    services_.incidents.damage(context_, damage, &launch, site_,
                               alone ? 0 : uint32_t{log::kMoreInFlight});
  }
}

std::optional<log::Gap> LaunchMemory::gap(const PendingLaunch& launch) const {
  using enum log::Gap;
  if (launch.operation.record.type == log::OperationType::kGraphLaunch) return kGraph;
  if (!launch.kernel->layout) return kUnknownArguments;
  if (!services_.options.redzones || !services_.options.values) return kTurnedOff;
  if (!site_.may_use_device) return kSeenInCallback;
  if (!may_read_) return kUncheckedRedzone;
  std::optional<log::Gap> first;
  for (const auto& one :
       {zones_.gap(), launch.values ? launch.values->gap : std::nullopt, pointees_.gap}) {
    if (one) first = std::min(first.value_or(*one), *one);
  }
  return first;
}

void LaunchMemory::left_running(const PendingLaunch& launch) {
  reader_.end_following();
  audit(launch);
}

// Poison shows a write to a freed buffer. Only a replay shows a read.
void LaunchMemory::audit(const PendingLaunch& launch) {
  const Options& options = services_.options;
  if (options.replay && (options.audit || has_freed_argument_) && launch.kernel->layout) {
    services_.audits.add(context_, launch, pointees_.all);
  }
}

}  // namespace cudaguard
