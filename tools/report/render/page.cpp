#include "tools/report/render/page.hpp"

#include <fmt/format.h>

#include <array>

namespace cudaguard::report {
namespace {

constexpr size_t kLabelWidth = 17;  ///< With the spaces around it.

/// How many bytes of `text` go on a line with room for `room` columns. No character is wider than
/// it has bytes.
size_t fitting(std::string_view text, size_t room) {
  if (text.size() <= room) return text.size();
  const size_t start = text.find_first_not_of(' ');
  size_t space = text.rfind(' ', room);
  // A remark at the end, such as "(rank 3)", stays in one piece.
  if (const size_t remark = text.rfind(" (");
      text.ends_with(')') && remark > room / 2 && remark < room)
    space = remark;
  // A path at the end stays with what it belongs to.
  if (space != std::string_view::npos && space == text.rfind(" /") && space == text.rfind(' '))
    return text.size();
  if (space != std::string_view::npos && space > start)
    return text.find_last_not_of(' ', space) + 1;
  if (start < room && text[start] == '/') return std::min(text.find(' ', start), text.size());
  return whole_characters(text, room).size();
}

}  // namespace

std::string_view whole_characters(std::string_view text, size_t most) {
  while (most > 0 && most < text.size() && (text[most] & 0xc0) == 0x80) --most;
  return text.substr(0, most);
}

void Page::put(std::string_view text, Tone tone) {
  constexpr std::array kCodes = {"", "1;31", "1", "2"};
  const bool styled = colour_ && tone != Tone::kPlain;
  text_ += styled ? fmt::format("\x1b[{}m{}\x1b[0m", kCodes.at(static_cast<size_t>(tone)),
                                printable(text))
                  : printable(text);
}

void Page::flow(std::string_view raw, size_t column, size_t indent, Tone tone, bool wraps) {
  const std::string shown = printable(raw);
  for (std::string_view text = shown;; column = indent) {
    const size_t end = wraps ? fitting(text, kWidth - std::min(column, kWidth / 2)) : text.size();
    put(text.substr(0, end), tone);
    text_ += '\n';
    text.remove_prefix(std::min(text.find_first_not_of(' ', end), text.size()));
    if (text.empty()) return;
    text_.append(indent, ' ');
  }
}

void Page::line(std::string_view text, Tone tone) {
  entries_.push_back({Entry::kLine, {}, std::string(text), tone});
  flow(text, 0, 4, tone, !keeps_names_whole_);
}

void Page::command(std::string_view lead, std::string_view command) {
  const std::string text = fmt::format("  {} {}", lead, command);
  entries_.push_back({Entry::kLine, {}, text, Tone::kPlain});
  put(text, Tone::kPlain);
  text_ += '\n';
}

void Page::paragraph(std::string_view text, Tone tone) {
  entries_.push_back({Entry::kParagraph, {}, std::string(text), tone});
  text_ += "  ";
  flow(text, 2, 2, tone, true);
}

void Page::put_row(std::string_view label, std::string_view text, Tone tone) {
  const std::string head = fmt::format("  {:<{}} ", label, kLabelWidth - 3);
  put(head, Tone::kQuiet);
  flow(text, head.size(), head.size() + 4, tone, !keeps_names_whole_);
}

void Page::row(std::string_view label, std::string_view text, Tone tone) {
  entries_.push_back({Entry::kRow, std::string(label), std::string(text), tone});
  put_row(label, text, tone);
}

void Page::brief_row(std::string_view label, std::string_view place_and_source) {
  constexpr std::string_view kCut = "...";
  constexpr size_t kRoom = kWidth - kLabelWidth;
  entries_.push_back(
      {Entry::kRow, std::string(label), std::string(place_and_source), Tone::kPlain});
  std::string text = printable(place_and_source);
  if (text.size() > kRoom && text.find("  ") < kRoom / 2)
    text = std::string(whole_characters(text, kRoom - kCut.size())).append(kCut);
  put_row(label, text, Tone::kPlain);
}

}  // namespace cudaguard::report
