// Chooses the launches that the report is to replay although they raised no error.
#pragma once

#include <unordered_map>

#include "shim/checks/check.hpp"

namespace cudaguard {

/// Thread-safe.
class Audit final : public Check {
 public:
  static constexpr size_t kMostLaunches = 4096;

  explicit Audit(const CheckTools& tools)
      : options_(tools.options), recorder_(tools.recorder), incidents_(tools.incidents) {}

  void launch_finished(CheckedLaunch& launch) override { consider(launch); }
  void launch_left_running(CheckedLaunch& launch) override { consider(launch); }

  bool is_empty() const { return is_empty_; }

 private:
  void consider(const CheckedLaunch& launch);
  /// Records the launch, or only counts it if one with the same kernel, shape and layout of buffers
  /// has been recorded.
  void add(const Context& context, const PendingLaunch& launch, std::span<const Pointee> pointees);

  const Options& options_;
  Recorder& recorder_;
  Incidents& incidents_;
  std::atomic<bool> is_empty_{true};
  std::mutex mutex_;
  std::unordered_map<std::string, log::IncidentRecord*> recorded_;
};

}  // namespace cudaguard
