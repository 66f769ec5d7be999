// Lays out text for a terminal. Names and paths come from a log, so none of it is printed raw.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/printable.hpp"

namespace cudaguard::report {

using cudaguard::printable;

/// The longest start of `text` that has at most `most` bytes and splits no UTF-8 character.
std::string_view whole_characters(std::string_view text, size_t most);

class Page {
 public:
  enum class Tone { kPlain, kAlarm, kStrong, kQuiet };

  /// What was put on the page, for a layout of another kind. The texts are raw.
  struct Entry {
    enum Form { kLine, kParagraph, kRow } form;
    std::string label;
    std::string text;
    Tone tone;
  };

  /// With `keeps_names_whole` only paragraphs are wrapped, so that long names can be searched for.
  explicit Page(bool colour, bool keeps_names_whole = false)
      : colour_(colour), keeps_names_whole_(keeps_names_whole) {}

  // All but a command is wrapped to kWidth columns, between words where possible. An absolute path
  // is never broken, so that it can be copied.
  static constexpr size_t kWidth = 100;

  void line(std::string_view text = {}, Tone tone = Tone::kPlain);
  /// Indented. It stays on one line, however long that gets.
  void command(std::string_view lead, std::string_view command);
  /// Indented.
  void paragraph(std::string_view text, Tone tone = Tone::kPlain);
  /// A row of the table. With an empty label it continues the row above.
  void row(std::string_view label, std::string_view text, Tone tone = Tone::kPlain);
  /// A row of one line for "train.py:26  source text". Source that does not fit is left out.
  void brief_row(std::string_view label, std::string_view place_and_source);

  const std::string& text() const { return text_; }
  const std::vector<Entry>& entries() const { return entries_; }

 private:
  void put(std::string_view text, Tone tone);
  void put_row(std::string_view label, std::string_view text, Tone tone);
  /// From `column` of the current line, and then from `indent` in as many more as it takes.
  void flow(std::string_view raw, size_t column, size_t indent, Tone tone, bool wraps);

  bool colour_;
  bool keeps_names_whole_;
  std::string text_;
  std::vector<Entry> entries_;
};

}  // namespace cudaguard::report
