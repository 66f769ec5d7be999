#include "tools/report/replay/footprint.hpp"

#include <algorithm>

namespace cudaguard::replay {
namespace {

constexpr size_t kMostRuns = 1U << 16;

}  // namespace

void Footprint::add(uint64_t address, uint64_t size) {
  uint64_t end = address + std::min(size, ~address);
  start_ = std::min(start_, address);
  end_ = std::max(end_, end);
  auto next = runs_.upper_bound(address);
  if (next != runs_.begin() && std::prev(next)->second >= address) --next;
  while (next != runs_.end() && next->first <= end) {
    address = std::min(address, next->first);
    end = std::max(end, next->second);
    next = runs_.erase(next);
  }
  if (runs_.size() < kMostRuns) {
    runs_.emplace_hint(next, address, end);
  } else {
    is_whole = false;
  }
}

uint64_t Footprint::bytes_in(uint64_t start, uint64_t end) const {
  auto run = runs_.upper_bound(start);
  if (run != runs_.begin() && std::prev(run)->second > start) --run;
  uint64_t bytes = 0;
  for (; start < end && run != runs_.end() && run->first < end; ++run)
    bytes += std::min(run->second, end) - std::max(run->first, start);
  return bytes;
}

}  // namespace cudaguard::replay
