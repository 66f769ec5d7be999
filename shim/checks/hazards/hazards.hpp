// Warns when memory is freed or reused while another stream's unfinished launch has it as an
// argument, and nothing orders the two.
#pragma once

#include "shim/incidents/incidents.hpp"

namespace cudaguard {

/// Thread-safe.
class Hazards {
 public:
  Hazards(Recorder& recorder, Contexts& contexts, Incidents& incidents)
      : recorder_(recorder), contexts_(contexts), incidents_(incidents) {}

  void left_running(Context& context, PendingLaunches::Ticket ticket, const PendingLaunch& launch);
  /// It was waited for, but may have used memory that an unfinished launch still has.
  void finished(Context& context, StreamKey stream, const PendingLaunch& launch);
  void transferred(Context& context, CUstream stream, const log::Operation& transfer);
  /// Before the free is recorded.
  void before_free(Context& context, const Free& free, const log::Operation& operation);

 private:
  using Stamped = ShadowMap::Stamped;

  template <class ForEachAddress>
  std::vector<Stamped> stamp(Stamp launch, const ForEachAddress& for_each_address);
  std::vector<Stamped> stamp_arguments(Stamp with, const PendingLaunch& launch);
  /// Null unless one of the buffer's launches is unfinished, and the stream's next work need not
  /// come after it.
  std::shared_ptr<const SharedLaunch> rival(const Stamped& buffer, Context& context,
                                            StreamKey stream);
  void check_reuse(std::span<const Stamped> reused, Context& context, StreamKey stream,
                   const PendingLaunch& user);

  Recorder& recorder_;
  Contexts& contexts_;
  Incidents& incidents_;
  std::atomic<bool> any_stamp_{false};
};

}  // namespace cudaguard
