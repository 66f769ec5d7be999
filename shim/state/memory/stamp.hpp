// Places in the order of a stream's launches.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace cudaguard {

/// One launch, by the moment at which it was entered; or all that a stream had been given at a
/// moment.
struct Stamp {
  uint64_t lane : 20 = 0;    ///< Stands for the stream, in any context. Zero for no launch.
  uint64_t number : 44 = 0;  ///< Rises within a context.
};

/// The launches that some work is ordered behind: for each stream, the last. Nothing is forgotten
/// unasked, since work would then seem unordered.
class Precedence {
 public:
  bool covers(Stamp launch) const {
    const auto found = std::ranges::lower_bound(stamps_, lane_of(launch), {}, lane_of);
    return found != stamps_.end() && found->lane == launch.lane && found->number >= launch.number;
  }

  void add(Stamp launch) {
    const auto found = std::ranges::lower_bound(stamps_, lane_of(launch), {}, lane_of);
    if (found == stamps_.end() || found->lane != launch.lane) {
      stamps_.insert(found, launch);
    } else if (found->number < launch.number) {
      *found = launch;
    }
  }

  void add(const Precedence& other) {
    for (const Stamp one : other.stamps_) add(one);
  }

  template <class Condition>
  void drop_if(Condition condition) {
    std::erase_if(stamps_, condition);
  }
  bool is_empty() const { return stamps_.empty(); }

 private:
  static uint64_t lane_of(Stamp stamp) { return stamp.lane; }

  std::vector<Stamp> stamps_;  ///< Sorted by lane.
};

}  // namespace cudaguard
