// What is known of all memory while one block runs. A front end reads and updates it for each
// access that the engine allows.
#pragma once

#include <map>

#include "tools/report/replay/engine/events.hpp"
#include "tools/report/replay/engine/knowledge.hpp"

namespace cudaguard::replay {

/// A place in any space but the global one. The front end has the values there.
struct OnChip {
  Space space = Space::kShared;
  uint32_t thread = 0;  ///< Whose local memory it is.
  uint64_t address = 0;
};

class Memory {
 public:
  explicit Memory(const Launch& launch);

  /// For a new block, which knows only the arguments and the snapshots.
  void reset();
  void forget(const UnseenWrites& writes);

  bool is_known(const OnChip& place, uint32_t size) const {
    if (place.space == Space::kShared)
      return !shared_is_spoilt_ && shared_.has(place.address, size);
    if (place.space == Space::kLocal) return local_[place.thread].has(place.address, size);
    return fits(place.address, size, argument_size_);
  }
  void set_known(const OnChip& place, uint32_t size, bool is_known) {
    if (place.space == Space::kShared) shared_.set(place.address, size, is_known);
    if (place.space == Space::kLocal) local_[place.thread].set(place.address, size, is_known);
  }

  /// Of the value that was last stored from this byte on.
  Lineage lineage(const OnChip& place) const;
  void set_lineage(const OnChip& place, const Lineage& lineage);

  /// Within one thread's local memory, as a call does with its arguments and results.
  void copy_local(uint32_t thread, uint32_t from, uint32_t to, uint32_t size);

  GlobalKnowledge global;

 private:
  using Key = std::tuple<Space, uint32_t, uint64_t>;

  static Key key_of(const OnChip& place);

  uint64_t argument_size_;
  KnownBytes shared_;
  /// Unseen code may write shared memory at any later time, so a store does not clear this.
  bool shared_is_spoilt_ = false;
  std::vector<KnownBytes> local_;  ///< By thread.
  std::map<Key, Lineage> lineages_;
};

}  // namespace cudaguard::replay
