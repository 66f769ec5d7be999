#include "shim/device/mark_board.hpp"

#include <algorithm>
#include <bit>

namespace cudaguard {
namespace {

/// One cache line, so that polling one stream's word does not hold up the writes of another.
constexpr size_t kFewestWords = 16;
constexpr size_t kWordsPerPage = 64U << 10;

size_t rounded(size_t count) { return std::bit_ceil(std::max(count, kFewestWords)); }

}  // namespace

bool MarkBoard::grow(const Driver& driver, size_t count) {
  const size_t words = std::max(kWordsPerPage, 2 * rounded(count));
  std::unique_ptr<PinnedMemory> page = PinnedMemory::pin(driver, words * sizeof(uint32_t), true);
  if (!page || !page->is_mapped()) return false;
  auto* first = reinterpret_cast<uint32_t*>(page->bytes());
  store_shared(*first, MarkWords::kSeal);
  const std::lock_guard lock(mutex_);
  rest_ = {first + kFewestWords, page->on_device(first + kFewestWords), first};
  rest_count_ = words - kFewestWords;
  pages_.push_back(std::move(page));
  is_ready_ = true;
  return true;
}

std::shared_ptr<const MarkWords> MarkBoard::take(size_t count) {
  count = rounded(count);
  std::unique_lock lock(mutex_);
  MarkWords taken = rest_;
  if (const auto returned = returned_.extract(count)) {
    taken = returned.mapped();
  } else if (count <= rest_count_) {
    rest_ = {rest_.words + count, rest_.address(count), rest_.seal};
    rest_count_ -= count;
  } else {
    return nullptr;
  }
  lock.unlock();
  for (size_t i = 0; i < count; ++i) store_shared(taken.words[i], 0);
  return {new MarkWords(taken), [board = shared_from_this(), count](const MarkWords* words) {
            const std::unique_ptr<const MarkWords> owned(words);
            const std::lock_guard held(board->mutex_);
            board->returned_.emplace(count, *words);
          }};
}

}  // namespace cudaguard
