// The parts of a launch's large buffers that were copied before it ran.
#pragma once

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "common/format/value_records.hpp"

namespace cudaguard {

struct Window {
  log::Sequence buffer = 0;
  uint64_t address = 0;
  uint64_t size = 0;
  char* bytes = nullptr;

  uint64_t end() const { return address + size; }
  std::string_view view() const { return {bytes, size}; }
};

/// They share one block of memory.
class Windows {
 public:
  Windows() = default;
  /// Gives each its room, which is not yet filled. They are sorted by address and do not overlap.
  explicit Windows(std::vector<Window> places) : all(std::move(places)) {
    size_t total = 0;
    for (const Window& window : all) total += window.size;
    if (total == 0) return;
    memory_ = std::make_unique_for_overwrite<char[]>(total);  // NOLINT(*-avoid-c-arrays)
    char* next = memory_.get();
    for (Window& window : all) window.bytes = std::exchange(next, next + window.size);
  }

  /// The bytes from this address to the end of the window that has it. Empty if none has.
  std::string_view from(uint64_t address) const {
    for (const Window& window : all) {
      if (address - window.address < window.size)
        return window.view().substr(address - window.address);
    }
    return {};
  }

  std::vector<Window> all;

 private:
  std::unique_ptr<char[]> memory_;  // NOLINT(*-avoid-c-arrays)
};

}  // namespace cudaguard
