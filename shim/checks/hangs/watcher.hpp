// The shim's own thread. It keeps the log up to date with what each stream is running, for when the
// process is killed, and finds hangs and the faults that no call of the program meets.
#pragma once

#include <chrono>
#include <map>
#include <mutex>

#include "shim/checks/check.hpp"

namespace cudaguard {

class Watcher final : public Check {
 public:
  explicit Watcher(const CheckTools& tools)
      : options_(tools.options),
        recorder_(tools.recorder),
        contexts_(tools.contexts),
        probe_(tools.probe),
        incidents_(tools.incidents) {}

  /// Starts the thread. This object must never be destroyed afterwards.
  void process_starts() override;
  /// Ends the thread, and takes a last look on the calling one.
  void process_exits() override;

  /// When it returns, the thread makes no more driver calls.
  void leave_the_driver();
  /// Tells the thread to end, without waiting for it. A signal handler may call this.
  void abandon() {
    may_call_driver_ = false;
    is_stopped_ = true;
  }

 private:
  using Clock = std::chrono::steady_clock;

  struct Busy {
    std::shared_ptr<Context> context;
    PendingLaunches::Front front;
  };

  /// A busy stream's oldest launch.
  struct Head {
    uint64_t number = 0;
    Clock::time_point since;  ///< Since when it has been free to run.
    uint64_t since_ns = 0;
    Clock::time_point asked;
    bool is_surely_unfinished = false;
    log::StreamRecord* slot = nullptr;
    log::IncidentRecord* hang = nullptr;
    bool is_reported = false;
  };

  void run();
  void look(bool may_report);
  std::vector<Busy> busy_streams();
  Head& follow(const Busy& busy, Clock::time_point now);
  void publish(const Busy& busy, Head& head, bool is_stuck);
  void ask_after(const Busy& busy, Head& head, Clock::time_point now);
  void forget(Head& head);
  void report_hang(std::span<const Busy> streams, Clock::time_point now);

  const Options& options_;
  Recorder& recorder_;
  Contexts& contexts_;
  StreamProbe& probe_;
  Incidents& incidents_;
  std::timed_mutex looking_;
  std::atomic<bool> may_call_driver_{true};
  std::atomic<bool> is_stopped_{false};
  std::map<uint32_t, Head> heads_;  ///< By queue.
  std::vector<log::StreamRecord*> vacant_slots_;
};

}  // namespace cudaguard
