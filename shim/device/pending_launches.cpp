#include "shim/device/pending_launches.hpp"

namespace cudaguard {
namespace {

/// With fewer, the ends of threads are not looked for.
constexpr size_t kFewLanes = 64;

}  // namespace

Moment Flights::tick() {
  const Moment now = clock_.load(std::memory_order_relaxed) + 1;
  clock_.store(now, std::memory_order_release);
  return now;
}

Lane& Flights::lane_of(StreamKey stream) {
  if (const auto known = lanes_.find(stream); known != lanes_.end()) return known->second;
  Lane& lane = lanes_.try_emplace(stream, writer_).first->second;
  lane.is_blocking = stream.handle == CU_STREAM_PER_THREAD;
  return lane;
}

Lane* Flights::lane_of(Ticket ticket) {
  auto found = lanes_.find(ticket.stream);
  if (found == lanes_.end() || found->second.id != ticket.stamp.lane) {
    found = lanes_.find({nullptr, static_cast<uint32_t>(ticket.stamp.lane)});
  }
  return found == lanes_.end() ? nullptr : &found->second;
}

Flights::Ticket Flights::add(StreamKey stream, std::shared_ptr<const SharedFlight> flight) {
  const std::lock_guard lock(mutex_);
  Lane& lane = lane_of(stream);
  const Moment now = tick();
  if (flight->kernel && flight->kernel->waits_for_host) may_wait_for_host_ = true;
  lane.add(std::move(flight), now);
  if (stream.handle == CU_STREAM_LEGACY) legacy_used_.store(now, std::memory_order_relaxed);
  return {stream, {lane.id, now}, lane.patience_for_room()};
}

void Flights::refused(Ticket ticket, CUresult result) {
  const std::lock_guard lock(mutex_);
  Lane* lane = lane_of(ticket);
  const Lane::Entry* entry = lane ? lane->find(ticket.stamp.number) : nullptr;
  if (!entry) return;
  writer_.update_operation(entry->flight->place, log::OperationState::kFailed, result);
  lane->remove(ticket.stamp.number);
}

std::optional<Mark> Flights::submitted(Ticket ticket, bool wants_mark) {
  const std::lock_guard lock(mutex_);
  Lane* lane = lane_of(ticket);
  Lane::Entry* entry = lane ? lane->find(ticket.stamp.number) : nullptr;
  if (!entry) return std::nullopt;
  if (entry->submitted == Lane::kNever) {
    entry->submitted = tick();
    writer_.update_operation(entry->flight->place, log::OperationState::kSubmitted, 0);
  }
  return wants_mark && !marks_fail_ ? lane->begin_mark(*entry, *board_) : std::nullopt;
}

void Flights::marked(Ticket ticket, MarkKind queued) {
  const std::lock_guard lock(mutex_);
  Lane* lane = lane_of(ticket);
  if (!lane) return;
  lane->end_mark(ticket.stamp.number, queued, tick());
  lane->read_mark();
}

bool Flights::has_room_for_mark(Ticket ticket) {
  const std::lock_guard lock(mutex_);
  Lane* lane = lane_of(ticket);
  if (lane) lane->read_mark();
  return !lane || lane->has_room_for_mark();
}

void Flights::waited_for_room(Ticket ticket) {
  const std::lock_guard lock(mutex_);
  if (Lane* lane = lane_of(ticket)) lane->waited_for_room();
}

void Flights::drain(Lane& lane, Moment asked) {
  if (!lane.drained(asked)) marks_fail_ = true;
}

void Flights::drained(StreamKey stream, Moment asked) {
  const std::lock_guard lock(mutex_);
  if (const auto lane = lanes_.find(stream); lane != lanes_.end()) drain(lane->second, asked);
  for (auto& [key, lane] : lanes_) lane.confirm(asked);
}

void Flights::all_drained(Moment asked) {
  const std::lock_guard lock(mutex_);
  for (auto& [stream, lane] : lanes_) {
    drain(lane, asked);
    lane.confirm(asked);
  }
}

void Flights::stream_created(StreamKey stream, bool is_blocking) {
  const std::lock_guard lock(mutex_);
  lane_of(stream).is_blocking = is_blocking;
}

void Flights::waits_unseen(StreamKey stream) {
  const std::lock_guard lock(mutex_);
  lane_of(stream).waits_unseen = true;
}

bool Flights::may_wait_unseen(StreamKey stream) {
  const std::lock_guard lock(mutex_);
  const auto lane = lanes_.find(stream);
  return lane != lanes_.end() && lane->second.waits_unseen;
}

void Flights::stream_destroyed(StreamKey stream) {
  const std::lock_guard lock(mutex_);
  auto lane = lanes_.extract(stream);
  if (!lane) return;
  lane.mapped().read_mark();
  if (lane.mapped().entries().empty() && !lane.mapped().awaits_mark()) return;
  lane.key() = {nullptr, lane.mapped().id};
  lanes_.insert(std::move(lane));
}

void Flights::tidy() {
  const std::lock_guard lock(mutex_);
  const bool has_many = lanes_.size() > kFewLanes;
  std::erase_if(lanes_, [&](const Lanes::value_type& one) {
    const auto& [stream, lane] = one;
    return lane.entries().empty() && !lane.awaits_mark() &&
           (!stream.handle || (has_many && stream.has_lost_its_thread()));
  });
}

void Flights::read_marks() {
  for (auto& [stream, lane] : lanes_) {
    if (!lane.entries().empty() || lane.awaits_mark()) lane.read_mark();
  }
}

std::vector<StreamKey> Flights::unmarked_streams() {
  const std::lock_guard lock(mutex_);
  read_marks();
  std::vector<StreamKey> streams;
  for (const auto& [stream, lane] : lanes_) {
    if (lane.entries().empty() || !stream.is_reachable()) continue;
    const Lane::Entry& last = lane.entries().back();
    if (last.marked == Lane::kNever && !last.flight->is_attended) {
      streams.push_back(stream);
    }
  }
  return streams;
}

bool Flights::is_busy(StreamKey stream) {
  const std::lock_guard lock(mutex_);
  const auto lane = lanes_.find(stream);
  if (lane == lanes_.end()) return false;
  lane->second.read_mark();
  return !lane->second.entries().empty();
}

bool Flights::is_empty() {
  const std::lock_guard lock(mutex_);
  read_marks();
  return std::all_of(lanes_.begin(), lanes_.end(),
                     [](const auto& lane) { return lane.second.entries().empty(); });
}

bool Flights::waits_for_host() {
  if (!may_wait_for_host_.load(std::memory_order_relaxed)) return false;
  const std::lock_guard lock(mutex_);
  read_marks();
  may_wait_for_host_ = std::ranges::any_of(lanes_, [](const Lanes::value_type& lane) {
    return std::ranges::any_of(lane.second.entries(), [](const Lane::Entry& entry) {
      return entry.flight->kernel && entry.flight->kernel->waits_for_host;
    });
  });
  return may_wait_for_host_;
}

uint64_t Flights::count_unfinished() {
  if (!lock_if_soon_free(mutex_)) return 1;
  const std::lock_guard lock(mutex_, std::adopt_lock);
  uint64_t count = 0;
  for (const auto& [stream, lane] : lanes_) count += lane.count_unfinished();
  return count;
}

std::shared_ptr<const SharedFlight> Flights::unfinished(Stamp launch) {
  const std::lock_guard lock(mutex_);
  for (auto& [stream, lane] : lanes_) {
    if (lane.id != launch.lane) continue;
    lane.read_mark();
    const Lane::Entry* entry = lane.find(launch.number);
    return entry && entry->is_barrier() ? entry->flight : nullptr;
  }
  return nullptr;
}

void Flights::count_timeout(StreamKey stream) {
  const std::lock_guard lock(mutex_);
  ++lane_of(stream).timeouts;
}

int Flights::timeouts(StreamKey stream) {
  const std::lock_guard lock(mutex_);
  return lane_of(stream).timeouts;
}

}  // namespace cudaguard
