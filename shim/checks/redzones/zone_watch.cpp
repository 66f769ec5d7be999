#include "shim/checks/redzones/zone_watch.hpp"

#include "common/device_layout.hpp"

namespace cudaguard {

bool ZoneWatch::miss(const Job& job, log::Gap why) {
  if (job.is_argument && !job.zone->is_gone) gap_ = std::min(gap_.value_or(why), why);
  return true;
}

void ZoneWatch::add(Job job, const ShadowMap::Buffer& allocation) {
  const Zone* zone = job.zone;
  if (!zone) return;
  if (const auto known = std::ranges::find(jobs_, zone, &Job::zone); known != jobs_.end()) {
    known->is_argument |= job.is_argument;
    known->is_held |= job.is_held;
    return;
  }
  const uint64_t offset = zone->address - allocation.record.address;
  const bool lies_in_it =
      offset < allocation.padded_size() && zone->size <= allocation.padded_size() - offset;
  if (jobs_.size() == kMostZones || bytes_ + zone->size > DeviceReader::kMostZoneBytes) {
    miss(job, log::Gap::kTooManyBuffers);
  } else if (job.owner->is_exported ||
             (lies_in_it ? !reader_.may_read(allocation)
                         : !reader_.may_read(zone->address, zone->size))) {
    miss(job);
  } else {
    jobs_.reserve(kMostZones);
    jobs_.push_back(std::move(job));
    bytes_ += zone->size;
  }
}

void ZoneWatch::choose(std::span<const Pointee> pointees) {
  // A pointer may be to its buffer's end, and so into the redzone.
  for (const Pointee& one : pointees) {
    if (gap_ && jobs_.size() == kMostZones) return;
    if (one.holder())
      add({one.holder(), one.holder()->zone.get(), true, one.is_meant}, *one.allocation);
  }
  for (const Pointee& one : pointees) {
    if (jobs_.size() == kMostZones) return;
    if (!one.holder()) continue;
    const uint64_t start = one.holder()->record.address;
    const ShadowMap::Ref before =
        one.piece ? memory_.pieces.live_before(start) : memory_.allocation_at(start - 1);
    if (before && before->zone &&
        start - before->zone->address - before->zone->size < kAdjacentToZone) {
      add({before, before->zone.get()}, one.piece ? *one.allocation : *before);
    }
  }
}

void ZoneWatch::prepare(const std::function<bool()>& is_quiet) {
  epoch_ = memory_.zone_epoch;
  std::optional<bool> quiet;
  const auto must_stay_bare = [&](Job& job) {
    job.fills = job.zone->whole_at != epoch_;
    job.is_done = job.is_damaged = job.is_left_out = false;
    if (!job.fills || job.owner->record.kind == log::BufferKind::kDevice) return false;
    if (!quiet) quiet = is_quiet();
    return !*quiet && miss(job);
  };
  size_t kept = settled_;
  for (size_t i = settled_; i < jobs_.size(); ++i) {
    if (!must_stay_bare(jobs_[i]) && kept++ != i) jobs_[kept - 1] = std::move(jobs_[i]);
  }
  jobs_.resize(kept);
  reader_.add(std::span(jobs_).subspan(settled_));
}

void ZoneWatch::inspect() {
  epoch_ = memory_.zone_epoch;
  std::erase_if(jobs_, [&](const Job& job) {
    return (job.zone->is_gone || job.zone->whole_at != epoch_) && miss(job);
  });
  for (Job& job : jobs_) job.fills = job.is_done = job.is_damaged = job.is_left_out = false;
  settled_ = 0;
  reader_.add(jobs_);
}

bool ZoneWatch::has_whole_zone_between(uint64_t low, uint64_t high) const {
  return std::ranges::any_of(jobs_, [&](const Job& job) {
    return job.is_done && !job.fills && !job.is_damaged && job.zone->address > low &&
           job.zone->address < high;
  });
}

// A long overrun crosses several zones. It began at the lowest, if that is an argument's. Another
// argument has an overrun of its own if the damage starts right at its end, and did not come there
// in one sweep from below.
std::vector<Damage> ZoneWatch::overruns_among(std::vector<const Job*> damaged) const {
  std::ranges::sort(damaged, {},
                    [](const Job* job) { return std::pair(!job->is_argument, job->first); });
  const auto end_of = [](const Job& job) { return job.zone->address + job.zone->size; };
  std::vector<Damage> found;
  const Job* below = nullptr;
  for (const Job* job : damaged) {
    const bool is_swept = below && end_of(*below) - below->last <= kLargestElement &&
                          !has_whole_zone_between(below->last, job->first);
    if (!below ||
        (job->is_argument && job->first - job->zone->address < kLargestElement && !is_swept)) {
      found.push_back({*job->owner,
                       {job->owner->record.allocated, job->first, job->last, end_of(*job)},
                       below != nullptr});
    }
    below = job;
  }
  return found;
}

std::vector<Damage> ZoneWatch::judge() {
  std::vector<const Job*> damaged;
  for (const Job& job : std::span(jobs_).subspan(settled_)) {
    Zone& zone = *job.zone;
    if (job.is_done && job.fills) zone.whole_at = epoch_;
    if (!job.is_damaged) continue;
    // Something that may write over zones legally has come in between.
    if (zone.whole_at.exchange(0) != memory_.zone_epoch || zone.is_gone) {
      miss(job);
    } else {
      damaged.push_back(&job);
    }
  }
  std::vector<Damage> found = overruns_among(std::move(damaged));

  // A zone that was not looked at proves nothing afterwards. A damaged one can be filled again.
  const auto first_new = jobs_.begin() + settled_;
  jobs_.erase(std::remove_if(first_new, jobs_.end(),
                             [&](const Job& job) { return !job.is_done && miss(job); }),
              jobs_.end());
  settled_ = std::partition(jobs_.begin() + settled_, jobs_.end(),
                            [](const Job& job) { return !job.is_damaged; }) -
             jobs_.begin();
  return found;
}

}  // namespace cudaguard
