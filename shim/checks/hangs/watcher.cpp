#include "shim/checks/hangs/watcher.hpp"

#include <sys/stat.h>

#include <csignal>
#include <thread>

#include "shim/base/gate.hpp"
#include "shim/incidents/report_tool.hpp"
#include "shim/state/launches/graph_run.hpp"

namespace cudaguard {
namespace {

using namespace std::chrono_literals;

constexpr auto kPeriod = 20ms;
/// A stream that has not got on for this long is asked, since a fault looks just the same.
constexpr auto kTimeToQuery = 1s;
constexpr uint64_t kHeartbeatNs = 500'000'000;

/// Whether main() has left by pthread_exit() and all the program's other threads have ended, so
/// that only this one keeps the process alive. It opens nothing, since that would take a
/// descriptor.
bool is_last_thread() {
  constexpr nlink_t kLinksWithTwoThreads = 4;  // The main thread stays listed.
  struct stat threads {};
  char ignored = 0;
  return stat("/proc/self/task", &threads) == 0 && threads.st_nlink <= kLinksWithTwoThreads &&
         readlink("/proc/self/exe", &ignored, 1) < 0 && errno == ENOENT;
}

template <class T>
void publish_field(T& place, T value) {
  std::atomic_ref(place).store(value);
}

}  // namespace

void Watcher::process_starts() {
  // The program's signals are not for this thread.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  for (const int fault : {SIGSEGV, SIGBUS}) sigdelset(&all, fault);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  const auto body = [](void* self) -> void* {
    static_cast<Watcher*>(self)->run();
    return nullptr;
  };
  const bool has_started = pthread_create(&thread, nullptr, body, this) == 0;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (has_started) {
    pthread_detach(thread);
  } else {
    recorder_.warn("cudaguard cannot start a thread, so hangs will not be found");
  }
}

void Watcher::run() {
  pthread_setname_np(pthread_self(), "cudaguard");
  constexpr int kLooksPerCount = 10;
  for (int looks = 1; !is_stopped_ && !inert; looks = (looks + 1) % kLooksPerCount) {
    if (looks == 0 && is_last_thread()) return;
    through_gate([&] {
      const std::lock_guard lock(looking_);
      if (!is_stopped_) look(true);
    });
    std::this_thread::sleep_for(kPeriod);
  }
}

void Watcher::leave_the_driver() {
  may_call_driver_ = false;
  const std::unique_lock lock(looking_, std::chrono::system_clock::now() + kLongestReport);
}

void Watcher::process_exits() {
  is_stopped_ = true;
  const std::unique_lock lock(looking_, std::chrono::system_clock::now() + kLongestReport);
  if (lock) look(false);
}

std::vector<Watcher::Busy> Watcher::busy_streams() {
  std::vector<Busy> streams;
  for (const auto& context : contexts_.all()) {
    if (context->fault_is_known) continue;
    for (PendingLaunches::Front& front : context->pending_launches.fronts())
      streams.push_back({context, std::move(front)});
    context->pending_launches.tidy();
  }
  // PendingLaunches knows of its own context only.
  for (Busy& one : streams) {
    one.front.is_held_up |=
        one.front.after && std::any_of(streams.begin(), streams.end(), [&](const Busy& other) {
          return other.context != one.context && other.front.is_marked &&
                 one.front.after->covers(other.front.oldest);
        });
  }
  return streams;
}

void Watcher::look(bool may_report) {
  uint64_t& alive_ns = recorder_.writer().file().header().alive_ns;
  if (const uint64_t time = now_ns(); !may_report || time - alive_ns > kHeartbeatNs)
    publish_field(alive_ns, time);

  const std::vector<Busy> streams = busy_streams();
  for (auto head = heads_.begin(); head != heads_.end();) {
    const auto is_its = [&](const Busy& one) {
      return one.front.oldest.queue == head->first &&
             one.front.oldest.number == head->second.number;
    };
    const bool stays = std::any_of(streams.begin(), streams.end(), is_its);
    if (!stays) forget(head->second);
    head = stays ? std::next(head) : heads_.erase(head);
  }

  const Clock::time_point now = Clock::now();
  bool hangs = false;
  for (const Busy& busy : streams) {
    Head& head = follow(busy, now);
    publish(busy, head, head.since != now);
    if (!may_report) continue;
    ask_after(busy, head, now);
    hangs |= options_.hang_timeout > 0ms && !head.is_reported && head.is_surely_unfinished &&
             now - head.since >= options_.hang_timeout;
  }
  if (hangs && !incidents_.had_device_error()) report_hang(streams, now);
}

Watcher::Head& Watcher::follow(const Busy& busy, Clock::time_point now) {
  const auto [found, is_new] = heads_.try_emplace(busy.front.oldest.queue);
  Head& head = found->second;
  head.number = busy.front.oldest.number;
  if (is_new) head.since_ns = now_ns();
  if (is_new || busy.front.is_held_up) head.since = head.asked = now;
  return head;
}

void Watcher::ask_after(const Busy& busy, Head& head, Clock::time_point now) {
  const bool is_attended = busy.front.launches.front()->is_attended;
  const bool is_overdue =
      options_.hang_timeout > 0ms && !head.is_reported && now - head.since >= options_.hang_timeout;
  head.is_surely_unfinished = is_attended || busy.front.is_marked;
  if (is_attended || !may_call_driver_ || incidents_.had_device_error() ||
      (!is_overdue && now - head.asked < kTimeToQuery))
    return;
  head.asked = now;
  const CUresult state = probe_.ask_from_outside(*busy.context, busy.front.stream);
  if (is_sticky(state)) incidents_.device_error(*busy.context, state, {"cudaguard's own thread"});
  // Without marks, a stream that is always busy may well be getting on.
  const bool is_only_one = busy.front.unfinished == 1;
  if (state == CUDA_SUCCESS || (state == CUDA_ERROR_NOT_READY && is_only_one))
    head.is_surely_unfinished = state != CUDA_SUCCESS;
}

void Watcher::publish(const Busy& busy, Head& head, bool is_stuck) {
  if (!head.slot && !vacant_slots_.empty()) {
    head.slot = vacant_slots_.back();
    vacant_slots_.pop_back();
  } else if (!head.slot) {
    head.slot = static_cast<log::StreamRecord*>(recorder_.add_essential(log::StreamRecord{}, {}));
  }
  if (!head.slot) return;
  const PendingLaunch& launch = *busy.front.launches.front();
  log::OperationRecord oldest = launch.operation.record;
  if (launch.graph && is_stuck) {
    const std::vector<PendingLaunch> nodes = running_nodes(launch, 2);
    if (nodes.size() == 1) oldest = nodes[0].operation.record;
  }
  oldest.state = log::OperationState::kSubmitted;
  log::StreamRecord& slot = *head.slot;
  if (slot.oldest.sequence != oldest.sequence || slot.oldest.node != oldest.node) {
    publish_field(slot.unfinished, uint64_t{0});
    slot.oldest = oldest;
    slot.since_ns =
        busy.front.is_marked || busy.front.launches.front()->is_attended ? head.since_ns : 0;
  }
  publish_field(slot.checked_ns, now_ns());
  publish_field(slot.unfinished, busy.front.unfinished);
}

void Watcher::forget(Head& head) {
  if (head.hang && !incidents_.had_device_error())
    std::atomic_ref(head.hang->flags) |= log::kFinishedLater;
  if (!head.slot) return;
  publish_field(head.slot->unfinished, uint64_t{0});
  vacant_slots_.push_back(head.slot);
}

void Watcher::report_hang(std::span<const Busy> streams, Clock::time_point now) {
  const auto head_of = [&](const Busy& one) -> Head& { return heads_.at(one.front.oldest.queue); };
  const auto rank = [&](const Busy* one) {
    const Head& head = head_of(*one);
    return std::tuple(head.is_reported || !head.is_surely_unfinished, head.since,
                      one->front.launches.front()->operation.record.sequence);
  };
  std::vector<const Busy*> sorted;
  for (const Busy& one : streams) sorted.push_back(&one);
  std::sort(sorted.begin(), sorted.end(),
            [&](const Busy* a, const Busy* b) { return rank(a) < rank(b); });

  // One that began later may be the cause as well, or the victim.
  std::vector<PendingLaunch> subjects;
  std::string stream_records;
  for (const Busy* one : sorted) {
    Head& head = head_of(*one);
    if (head.slot) log::RecordView::of(*head.slot).append_to(stream_records);
    if (head.since == now && one != sorted[0]) continue;
    head.is_reported = true;
    for (const auto& launch : one->front.launches) {
      subjects.push_back(*launch);
      subjects.back().operation.record.state = log::OperationState::kSubmitted;
    }
  }
  Head& first = head_of(*sorted[0]);
  first.hang =
      incidents_.hang(*sorted[0]->context, std::move(subjects), stream_records, now - first.since);
}

}  // namespace cudaguard
