// Warns when memory is freed or reused while another stream's unfinished launch has it as an
// argument, and nothing orders the two.
#pragma once

#include "shim/checks/check.hpp"

namespace cudaguard {

/// Thread-safe.
class Hazards final : public Check {
 public:
  explicit Hazards(const CheckTools& tools)
      : memory_(tools.memory), contexts_(tools.contexts), incidents_(tools.incidents) {}

  void launch_left_running(CheckedLaunch& launch) override;
  /// It was waited for, but may have used memory that an unfinished launch still has.
  void launch_finished(CheckedLaunch& launch) override;
  void transfer_submitted(const CheckedCall<Transfer>& transfer) override;
  void before_free(const CheckedCall<Free>& checked) override;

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

  Memory& memory_;
  Contexts& contexts_;
  Incidents& incidents_;
  std::atomic<bool> any_stamp_{false};
};

}  // namespace cudaguard
