#include "tools/report/replay/snapshots.hpp"

#include <algorithm>
#include <cstring>

namespace cudaguard::replay {
namespace {

/// Above any real object, and low enough for a signed difference of offsets.
constexpr uint64_t kLargestOffset = uint64_t{1} << 62;

/// The 64-bit words count from 1 to 8, over and over. Read as integers of any width these are
/// small, so they suit as indices, and many of them rise, so loops between two offsets run.
uint64_t made_up(uint64_t offset, uint32_t size) {
  const uint64_t to_word = -offset % 8;
  return to_word < size ? (1 + (offset + to_word) / 8 % 8) << 8 * to_word : 0;
}

}  // namespace

const Snapshots::Window* Snapshots::at_or_below(uint64_t offset) const {
  const auto above = std::ranges::upper_bound(windows_, offset, {}, &Window::offset);
  return above == windows_.begin() ? nullptr : &*std::prev(above);
}

void Snapshots::add(uint64_t offset, std::string_view bytes) {
  if (bytes.empty() || offset >= kLargestOffset) return;
  const Window added{offset, bytes};
  const Window* last = at_or_below(added.end() - 1);
  if (last && last->end() > offset) return;
  windows_.insert(std::ranges::upper_bound(windows_, offset, {}, &Window::offset), added);
  end_ = std::max(end_, added.end());
}

void Snapshots::pretend(const Pretence& pretence) {
  pretence_ = pretence;
  end_ = kLargestOffset;
}

std::string_view Snapshots::recorded(uint64_t offset, uint32_t size) const {
  const Window* window = at_or_below(offset);
  if (!window || offset >= window->end() || window->end() - offset < size) return {};
  return window->bytes.substr(offset - window->offset, size);
}

std::optional<uint64_t> Snapshots::read(uint64_t offset, uint32_t size) const {
  const std::string_view bytes = recorded(offset, size);
  if (pretence_ && is_hidden(offset) && (bytes.empty() || pretence_->hides_recorded))
    return std::nullopt;
  if (bytes.empty()) return pretence_ ? std::optional(made_up(offset, size)) : std::nullopt;
  uint64_t value = 0;
  std::memcpy(&value, bytes.data(), std::min(bytes.size(), sizeof value));
  return value;
}

bool Snapshots::has_any(uint64_t offset, uint32_t size) const {
  if (pretence_) return !is_hidden(offset) || read(offset, size);
  const Window* last = at_or_below(offset + size - 1);
  return last && last->end() > offset;
}

}  // namespace cudaguard::replay
