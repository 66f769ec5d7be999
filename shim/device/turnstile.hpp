// Lets one thread at a time launch into a context, so that an error has one possible cause. A free
// that looks at redzones takes a turn too, and so finds the context idle.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>

namespace cudaguard {

/// First come, first served. Nobody waits for ever: a holder that stays too long is passed over.
class Turnstile {
 public:
  using Ticket = uint64_t;

  struct Leave {
    Ticket ticket;
    void operator()(Turnstile* turnstile) const { turnstile->leave(ticket); }
  };
  /// Ends when it is destroyed. May be empty.
  using Turn = std::unique_ptr<Turnstile, Leave>;

  /// `longest_wait` is that of a holder for its launch. It is given a little more, say to load a
  /// module.
  Turn take_turn(std::chrono::milliseconds longest_wait) {
    constexpr std::chrono::milliseconds kGrace{500};
    return {this, {enter(longest_wait + kGrace)}};
  }

  Ticket enter(std::chrono::milliseconds patience) {
    std::unique_lock lock(mutex_);
    const Ticket mine = next_++;
    while (serving_ < mine) {
      const Ticket holder = serving_;
      if (!changed_.wait_for(lock, patience, [&] { return serving_ != holder; })) advance();
    }
    return mine;
  }

  void leave(Ticket ticket) {
    const std::lock_guard lock(mutex_);
    if (serving_ == ticket) advance();
  }

 private:
  void advance() {
    if (++serving_ != next_) changed_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  Ticket next_ = 0;
  Ticket serving_ = 0;
};

}  // namespace cudaguard
