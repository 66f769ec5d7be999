// This process's end of the link to `cudaguard run`. See common/format/launcher_link.hpp.
#pragma once

#include <atomic>

#include "common/format/launcher_link.hpp"

namespace cudaguard {

/// Thread-safe. Without a launcher, all that it is told goes nowhere.
class Launcher {
 public:
  /// The first call takes a slot. After that, a signal handler may call this and add().
  static Launcher& get();

  /// Null without a launcher.
  log::TallyRecord* tally() { return slot_ ? &slot_->tally : nullptr; }
  void add(uint32_t RunSlot::*counter, int32_t amount = 1);
  void set_log(const std::string& path);
  /// Only the first is kept.
  void set_verdict(const std::string& verdict);

 private:
  Launcher();

  RunSlot* slot_ = nullptr;
  bool is_shared_ = false;
};

}  // namespace cudaguard
