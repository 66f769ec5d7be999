// Looks at zones before and after one launch.
#pragma once

#include "shim/checks/pointees.hpp"
#include "shim/device/device_reader.hpp"
#include "shim/incidents/incidents.hpp"

namespace cudaguard {

/// Each look has two steps, since it shares the reader's batch with other jobs: one gives the jobs
/// to the reader, and judge() follows once they are done.
class ZoneWatch {
 public:
  ZoneWatch(const Memory& memory, DeviceReader& reader) : memory_(memory), reader_(reader) {}

  /// Takes the zone of each buffer, and the one in front of that buffer.
  void choose(std::span<const Pointee> pointees);
  void watch(const ShadowMap::Ref& buffer) {
    add({buffer, buffer->zone.get(), true, true}, *buffer);
  }

  /// Before the launch: has the new zones checked, or filled if they are bare. The redzone of a
  /// tensor or a pool's buffer may still be its predecessor's memory, so it is first written only
  /// if `is_quiet` says that nothing else runs in the context.
  void prepare(const std::function<bool()>& is_quiet);
  /// After the launch: has all checked that are whole.
  void inspect();
  /// Returns each overrun that was found. A zone that is damaged no longer counts as whole.
  std::vector<Damage> judge();
  /// Why the zone of some argument has not been checked, if so.
  std::optional<log::Gap> gap() const { return gap_; }

 private:
  using Job = DeviceReader::ZoneJob;

  void add(Job job, const ShadowMap::Buffer& allocation);
  /// Returns true, for erase_if().
  bool miss(const Job& job, log::Gap why = log::Gap::kUncheckedRedzone);
  std::vector<Damage> overruns_among(std::vector<const Job*> damaged) const;
  bool has_whole_zone_between(uint64_t low, uint64_t high) const;

  const Memory& memory_;
  DeviceReader& reader_;
  std::vector<Job> jobs_;
  size_t settled_ = 0;  ///< This many of the first are known to be whole.
  uint64_t bytes_ = 0;
  uint64_t epoch_ = 0;
  std::optional<log::Gap> gap_;
};

}  // namespace cudaguard
