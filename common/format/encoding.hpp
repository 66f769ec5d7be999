// Records to bytes and back.
#pragma once

#include <algorithm>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "common/format/records.hpp"

namespace cudaguard::log {

constexpr size_t padded(size_t size) { return (size + 7) & ~size_t{7}; }

template <class T>
std::string_view bytes_of(const T* items, size_t count = 1) {
  static_assert(std::has_unique_object_representations_v<T>, "padding would leak into the log");
  return {reinterpret_cast<const char*>(items), count * sizeof(T)};
}

/// Fields that `bytes` is too short for are zero.
template <class T>
T from_bytes(std::string_view bytes) {
  std::array<char, sizeof(T)> raw{};
  std::copy_n(bytes.data(), std::min(bytes.size(), sizeof(T)), raw.data());
  return std::bit_cast<T>(raw);
}

template <class T>
std::vector<T> array_from_bytes(std::string_view bytes) {
  std::vector<T> items;
  for (; bytes.size() >= sizeof(T); bytes.remove_prefix(sizeof(T))) {
    items.push_back(from_bytes<T>(bytes));
  }
  return items;
}

struct RecordView {
  RecordType type = RecordType::kVacant;
  std::string_view fixed;
  std::string_view tail;

  template <class Record>
  static RecordView of(const Record& record, std::string_view tail = {}) {
    return {Record::kType, bytes_of(&record), tail};
  }

  template <class Record>
  Record as() const {
    return from_bytes<Record>(fixed);
  }

  size_t size() const { return sizeof(RecordHeader) + fixed.size() + tail.size(); }

  /// `out` has padded(size()) bytes.
  void encode(char* out) const {
    const RecordHeader header{static_cast<uint32_t>(size()), type,
                              static_cast<uint16_t>(fixed.size())};
    for (const std::string_view part : {bytes_of(&header), fixed, tail}) {
      out = std::copy(part.begin(), part.end(), out);
    }
    std::fill_n(out, padded(size()) - size(), 0);
  }

  void append_to(std::string& bytes) const {
    const size_t start = bytes.size();
    bytes.resize(start + padded(size()));
    encode(&bytes[start]);
  }
};

/// Takes one record off the front. At a cut-off or malformed one, `bytes` is left as it is.
inline std::optional<RecordView> take_record(std::string_view& bytes) {
  const auto header = from_bytes<RecordHeader>(bytes);
  const size_t tail_start = sizeof header + header.fixed_size;
  if (header.size < tail_start || header.size > bytes.size()) return std::nullopt;
  const RecordView record{header.type, bytes.substr(sizeof header, header.fixed_size),
                          bytes.substr(tail_start, header.size - tail_start)};
  bytes.remove_prefix(std::min(padded(header.size), bytes.size()));
  return record;
}

/// An operation record with its tail.
struct Operation {
  OperationRecord record{};
  std::string tail;

  RecordView view() const { return RecordView::of(record, tail); }
  bool is_launch() const {
    return record.type == OperationType::kLaunch || record.type == OperationType::kGraphLaunch;
  }
  std::vector<Extent> extents() const {
    return is_launch() ? std::vector<Extent>() : array_from_bytes<Extent>(tail);
  }
};

}  // namespace cudaguard::log
