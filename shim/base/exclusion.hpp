// Keeps a short, frequent activity apart from a rare event, without a lock that could deadlock.
#pragma once

#include <atomic>
#include <chrono>
#include <thread>

namespace cudaguard {

class Exclusion {
 public:
  /// Neither side waits for the other for longer than this, so it must outlast the longest use.
  constexpr explicit Exclusion(std::chrono::seconds patience = std::chrono::seconds(1))
      : patience_(patience) {}

  /// The activity. It must stay away while `allowed` is false.
  class Use {
   public:
    explicit Use(Exclusion& exclusion) : exclusion_(exclusion) {
      ++exclusion_.uses_;
      allowed = exclusion_.events_ == 0;
    }
    ~Use() { --exclusion_.uses_; }
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;

    bool allowed = false;

   private:
    Exclusion& exclusion_;
  };

  /// Waits for the uses that are under way, but not for ever.
  void begin_event() {
    ++events_;
    wait_for_zero(uses_);
  }
  void end_event() { --events_; }
  void let_uses_end() {
    begin_event();
    end_event();
  }

  /// Runs `body` between events, or anyway if they do not end.
  template <class Body>
  auto between_events(Body body) {
    for (bool patient = true;; patient = wait_for_zero(events_)) {
      const Use use(*this);
      if (use.allowed || !patient) return body();
    }
  }

 private:
  bool wait_for_zero(const std::atomic<int>& count) const {
    if (count == 0) return true;
    const auto deadline = std::chrono::steady_clock::now() + patience_;
    while (count > 0) {
      if (std::chrono::steady_clock::now() > deadline) return false;
      std::this_thread::yield();
    }
    return true;
  }

  std::chrono::seconds patience_;
  std::atomic<int> uses_{0};
  std::atomic<int> events_{0};
};

}  // namespace cudaguard
