// All that is done with a launch's memory: snapshots before it, zones around it, and its audit.
#pragma once

#include "shim/checks/redzones/zone_watch.hpp"
#include "shim/guard/services.hpp"

namespace cudaguard {

/// For one launch.
class LaunchMemory {
 public:
  LaunchMemory(Services& services, const CallSite& site, Context& context, StreamKey stream)
      : services_(services),
        site_(site),
        context_(context),
        stream_(stream),
        reader_(services.driver, services.recorder, services.probe, context, stream,
                context.handle == site.context && site.may_use_device),
        zones_(services.recorder, reader_) {}

  DeviceReader& reader() { return reader_; }

  /// Before the launch is pending, so that it is never blamed for a fault in the shim's copies.
  /// Fills in its values. `may_wait`: the reader may wait for the stream's earlier work.
  void before(PendingLaunch& launch, bool may_wait);
  /// Lets a stale pointer fault as it would without the guard, if that can be done safely.
  void uncover(uint64_t address);
  /// The driver has taken the launch. From now on the reader has the jobs of checking its zones.
  void submitted() { zones_.inspect(); }
  /// The launch was seen to end without an error.
  void finished(const PendingLaunch& launch);
  /// Its end was not seen.
  void left_running(const PendingLaunch& launch);
  /// The first reason for which some of the launch's memory has not been checked, if any.
  std::optional<log::Gap> gap(const PendingLaunch& launch) const;

 private:
  void report_fault();
  void find_freed_arguments(const PendingLaunch& launch);
  void prepare_zones();
  void judge_zones();
  void audit(const PendingLaunch& launch);

  Services& services_;
  const CallSite& site_;
  Context& context_;
  StreamKey stream_;
  DeviceReader reader_;
  ZoneWatch zones_;
  Pointees pointees_;
  std::vector<Damage> earlier_damage_;
  bool may_read_ = false;
  bool has_freed_argument_ = false;
  bool started_alone_ = false;
};

}  // namespace cudaguard
