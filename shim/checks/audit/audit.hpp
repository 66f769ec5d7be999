// Chooses the launches that the report is to replay although they raised no error.
#pragma once

#include <unordered_map>

#include "shim/checks/pointees.hpp"
#include "shim/incidents/incidents.hpp"

namespace cudaguard {

/// Thread-safe.
class AuditQueue {
 public:
  static constexpr size_t kMostLaunches = 4096;

  AuditQueue(Recorder& recorder, Incidents& incidents)
      : recorder_(recorder), incidents_(incidents) {}

  /// Records the launch, or only counts it if one with the same kernel, shape and layout of buffers
  /// has been recorded.
  void add(const Context& context, const PendingLaunch& launch, std::span<const Pointee> pointees);
  bool is_empty() const { return is_empty_; }

 private:
  Recorder& recorder_;
  Incidents& incidents_;
  std::atomic<bool> is_empty_{true};
  std::mutex mutex_;
  std::unordered_map<std::string, log::IncidentRecord*> recorded_;
};

}  // namespace cudaguard
