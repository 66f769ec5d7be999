// From logs to a report.
#pragma once

#include <span>

#include <chrono>

#include "tools/report/diagnose/finding.hpp"
#include "tools/report/read/kernel_log.hpp"

namespace cudaguard::report {

struct Settings {
  /// For the replays of findings together, and as much again for audits.
  std::chrono::duration<double> replay_time{10};
  /// Later ones have precedence.
  std::vector<FaultAddress> fault_addresses;
  /// Files and folders in which to look for programs and libraries that have moved.
  std::vector<std::string> binaries;
};

Report diagnose(std::span<const ProcessLog> logs, Settings settings = {});

}  // namespace cudaguard::report
