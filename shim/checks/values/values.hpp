// Takes the snapshots of a launch's buffers, and notes which operations may write to each buffer.
#pragma once

#include "common/format/options.hpp"
#include "shim/checks/pointees.hpp"
#include "shim/device/device_reader.hpp"
#include "shim/frameworks/torch/checked_kernels.hpp"
#include "shim/state/launches/launch_values.hpp"

namespace cudaguard {

/// Thread-safe.
class ValueKeeper {
 public:
  ValueKeeper(const Options& options, Recorder& recorder)
      : options_(options), recorder_(recorder) {}

  /// `reader` is null if the device cannot be read before this launch.
  std::shared_ptr<const LaunchValues> before_launch(const Kernel& kernel,
                                                    const log::Operation& launch,
                                                    std::span<const Pointee> pointees,
                                                    DeviceReader* reader);
  void transferred(const log::OperationRecord& operation, std::span<const log::Extent> extents);

 private:
  using Argument = LaunchValues::Argument;
  class Arguments;

  static void find_buffers(const Kernel& kernel, std::span<const Pointee> pointees,
                           Arguments& arguments);
  bool fits_its_buffer(const View& view) const;
  std::vector<RangeCheck> checks_for(const Kernel& kernel, const log::Operation& launch);
  /// False if one that was wanted could not be taken.
  bool take_snapshots(std::span<Argument> arguments, DeviceReader* reader, uint64_t& budget) const;
  /// Adds the buffers that the arguments' snapshots point to, and keeps those pointers.
  void follow_tables(Arguments& arguments, LaunchValues& values) const;
  void run_checks(std::span<const RangeCheck> checks, LaunchValues& values,
                  DeviceReader* reader) const;

  const Options& options_;
  Recorder& recorder_;
  torch::RecentLaunches recent_;
};

}  // namespace cudaguard
