#include "tools/report/replay/engine/memory.hpp"

namespace cudaguard::replay {

Memory::Memory(const Launch& launch)
    : argument_size_(launch.arguments.size()), local_(launch.block.count()) {}

void Memory::reset() {
  global.reset();
  shared_.forget();
  shared_is_spoilt_ = false;
  for (KnownBytes& local : local_) local.forget();
  lineages_.clear();
}

void Memory::forget(const UnseenWrites& writes) {
  if (writes.global) global.spoil(writes.object);
  if (writes.shared) shared_is_spoilt_ = true;
  if (writes.local)
    for_each_lane(writes.step.lanes, [&](int lane) { local_[writes.step.thread(lane)].forget(); });
}

Memory::Key Memory::key_of(const OnChip& place) {
  return {place.space, place.space == Space::kLocal ? place.thread : 0, place.address};
}

Lineage Memory::lineage(const OnChip& place) const {
  const auto found = lineages_.find(key_of(place));
  return found == lineages_.end() ? Lineage() : found->second;
}

void Memory::set_lineage(const OnChip& place, const Lineage& lineage) {
  lineages_[key_of(place)] = lineage;
}

void Memory::copy_local(uint32_t thread, uint32_t from, uint32_t to, uint32_t size) {
  local_[thread].copy(from, to, size);
  for (uint32_t at = 0; !lineages_.empty() && at < size; ++at)
    set_lineage({Space::kLocal, thread, to + at}, lineage({Space::kLocal, thread, from + at}));
}

}  // namespace cudaguard::replay
