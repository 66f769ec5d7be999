// The part of Flights that knows which launches wait for which, and so which can be running.
#include <chrono>
#include <thread>

#include "shim/device/pending_launches.hpp"

namespace cudaguard {
namespace {

constexpr std::chrono::milliseconds kTimeForLateMarks{50};

const Lane::Entry* first_barrier(const Lane& lane) {
  const auto found = std::find_if(lane.entries().begin(), lane.entries().end(),
                                  [](const Lane::Entry& entry) { return entry.is_barrier(); });
  return found == lane.entries().end() ? nullptr : &*found;
}

Flight as_seen(const SharedFlight& flight, log::OperationState state) {
  Flight copy = flight;
  copy.operation.record.state = state;
  return copy;
}

}  // namespace

bool Flights::are_tied(const Lanes::value_type& a, const Lanes::value_type& b) {
  return (a.first.handle == CU_STREAM_LEGACY && b.second.is_blocking) ||
         (b.first.handle == CU_STREAM_LEGACY && a.second.is_blocking);
}

Precedence Flights::precedence_of(StreamKey stream) {
  if (!stream.handle) return {};
  const std::lock_guard lock(mutex_);
  lane_of(stream);
  const Lanes::value_type& own = *lanes_.find(stream);
  Precedence launches;
  for (const Lanes::value_type& other : lanes_) {
    // Work on the legacy stream lies between that of any two blocking streams.
    if (own.second.is_blocking && other.second.is_blocking && !other.second.entries().empty())
      launches.add({other.second.id, legacy_used_});
    if (&other != &own && !are_tied(own, other)) continue;
    if (other.second.after) launches.add(*other.second.after);
    if (!other.second.entries().empty()) launches.add({other.second.id, now()});
  }
  return launches;
}

void Flights::wait_for(StreamKey stream, const Precedence& launches) {
  const std::lock_guard lock(mutex_);
  Lane& own = lane_of(stream);
  Precedence all = own.after ? *own.after : Precedence();
  all.add(launches);
  Precedence finished;
  for (const auto& [key, lane] : lanes_)
    finished.add({lane.id, lane.entries().empty() ? now() : lane.entries().front().entered - 1});
  all.drop_if([&](Stamp one) { return !Lane::exists(one.lane) || finished.covers(one); });
  own.after = all.is_empty() ? nullptr : std::make_shared<const Precedence>(std::move(all));
}

bool Flights::is_held_up(const Lanes::value_type& lane) const {
  const Lane::Entry& oldest = lane.second.entries().front();
  return !lane.second.has_dropped_some() &&
         std::any_of(lanes_.begin(), lanes_.end(), [&](const Lanes::value_type& other) {
           const Lane::Entry* barrier = &other == &lane ? nullptr : first_barrier(other.second);
           if (!barrier || barrier->marked > oldest.entered) return false;
           return are_tied(lane, other) ||
                  (oldest.after && oldest.after->covers({other.second.id, barrier->marked}));
         });
}

Flights::Front Flights::front_of(const Lanes::value_type& one) const {
  const auto& [stream, lane] = one;
  const Lane::Entry* barrier = lane.has_lost_marks() ? nullptr : first_barrier(lane);
  Front front{.stream = stream,
              .oldest = {lane.id, lane.entries().front().entered},
              .unfinished = lane.entries().size(),
              .more = lane.has_dropped_some(),
              .is_marked = barrier != nullptr,
              .is_held_up = !lane.has_lost_marks() && is_held_up(one),
              .after = lane.entries().front().after};
  for (const Lane::Entry& entry : lane.entries()) {
    if (barrier && entry.entered > barrier->marked) break;
    front.launches.push_back(entry.flight);
  }
  return front;
}

std::vector<Flights::Front> Flights::fronts() {
  const std::lock_guard lock(mutex_);
  read_marks();
  std::vector<Front> all;
  for (const Lanes::value_type& lane : lanes_) {
    if (!lane.second.entries().empty()) all.push_back(front_of(lane));
  }
  return all;
}

/// One mark that stays unwritten shows that this device stops its streams at a fault.
bool Flights::marks_may_have_outrun() {
  const auto any_lane = [&](auto condition) {
    const std::lock_guard lock(mutex_);
    read_marks();
    return std::any_of(lanes_.begin(), lanes_.end(),
                       [&](const auto& lane) { return condition(lane.second); });
  };
  const auto has_witness = [](const Lane& lane) {
    return std::any_of(lane.entries().begin(), lane.entries().end(), [](const Lane::Entry& entry) {
      return entry.is_barrier() && entry.kind == MarkKind::kWrite;
    });
  };
  if (!any_lane([](const Lane& lane) { return !lane.unconfirmed().empty(); }) &&
      !any_lane(has_witness))
    return false;
  std::this_thread::sleep_for(kTimeForLateMarks);
  return !any_lane(has_witness);
}

Flights::Suspects Flights::suspects() {
  Suspects found{.marks_in_doubt = marks_may_have_outrun()};
  const std::lock_guard lock(mutex_);
  const bool outran = found.marks_in_doubt;
  for (const Lanes::value_type& one : lanes_) {
    const Lane& lane = one.second;
    for (const Lane::Entry& entry : lane.unconfirmed()) {
      if (outran) found.flights.push_back(as_seen(*entry.flight, log::OperationState::kFinished));
    }
    found.more |= outran && lane.unconfirmed().size() == Lane::kMostUnconfirmed;
    if (lane.entries().empty()) continue;
    const Front front = front_of(one);
    found.marks_in_doubt |= lane.has_lost_marks() && front.unfinished > 1;
    if (front.is_held_up) continue;
    found.more |= front.more;
    for (const auto& flight : front.launches) {
      found.flights.push_back(as_seen(*flight, log::OperationState::kSubmitted));
    }
  }
  std::sort(found.flights.begin(), found.flights.end(), [](const Flight& a, const Flight& b) {
    return a.operation.record.sequence < b.operation.record.sequence;
  });
  return found;
}

}  // namespace cudaguard
