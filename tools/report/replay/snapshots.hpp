// What is known of one object's bytes before the launch: all of them, some windows, or nothing.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace cudaguard::replay {

/// All offsets count from the object's start. It refers to the bytes, and does not own them.
class Snapshots {
 public:
  /// For a trial run: every byte that is lacking has a made-up value, except in a hidden range.
  struct Pretence {
    uint64_t hidden_start = 0;
    uint64_t hidden_end = 0;
    bool hides_recorded = false;  ///< In that range, even the recorded bytes are unknown.
  };

  Snapshots() = default;
  // NOLINTBEGIN(google-explicit-constructor): a whole snapshot is just its bytes.
  Snapshots(std::string_view whole) { add(0, whole); }
  Snapshots(const char* whole) { add(0, whole); }
  // NOLINTEND(google-explicit-constructor)

  /// A window that overlaps an earlier one is ignored.
  void add(uint64_t offset, std::string_view bytes);
  void pretend(const Pretence& pretence);

  bool empty() const { return end_ == 0; }
  /// No byte is known from here on.
  uint64_t end() const { return end_; }

  /// Of up to 8 bytes. Empty unless all of them are known.
  std::optional<uint64_t> read(uint64_t offset, uint32_t size) const;
  bool has_any(uint64_t offset, uint32_t size) const;
  /// Whether one window has all these bytes.
  bool has_recorded(uint64_t offset, uint32_t size) const {
    return !recorded(offset, size).empty();
  }

 private:
  struct Window {
    uint64_t offset;
    std::string_view bytes;
    uint64_t end() const { return offset + bytes.size(); }
  };

  const Window* at_or_below(uint64_t offset) const;
  std::string_view recorded(uint64_t offset, uint32_t size) const;
  bool is_hidden(uint64_t offset) const {
    return offset >= pretence_->hidden_start && offset < pretence_->hidden_end;
  }

  std::vector<Window> windows_;  ///< By offset.
  uint64_t end_ = 0;
  std::optional<Pretence> pretence_;
};

}  // namespace cudaguard::replay
