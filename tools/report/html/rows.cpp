#include "tools/report/html/rows.hpp"

#include <algorithm>

#include "tools/report/diagnose/wording.hpp"
#include "tools/report/render/frames.hpp"

namespace cudaguard::report {
namespace {

using Entry = Page::Entry;

std::string class_of(Page::Tone tone, std::string_view text) {
  constexpr std::array kClasses = {"plain", "alarm", "strong", "quiet"};
  return kClasses.at(static_cast<size_t>(tone)) + std::string(text.starts_with(' ') ? " sub" : "");
}

std::string_view unindented(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(' '), text.size()));
}

void write_row(Markup& page, const Entry& row) {
  if (!row.label.empty())
    page.leaf("dt", unindented(row.label), {{"class", class_of(Page::Tone::kQuiet, row.label)}});
  const auto cell = page.open("dd", {{"class", class_of(row.tone, row.text)}});
  // The page holds what that flag would show.
  const size_t hint = row.text.rfind("; --verbose shows ");
  const bool has_hint = hint != std::string::npos &&
                        (row.tone == Page::Tone::kQuiet ||
                         row.text.starts_with("inside a library") || row.label == "also in");
  write_place(page, has_hint ? row.text.substr(0, hint) + "; see below" : unindented(row.text));
}

void write_paragraph(Markup& page, const Entry& entry) {
  const std::string_view text = unindented(entry.text);
  const size_t colon = text.find(": ");
  const std::string_view lead = text.substr(0, colon == std::string_view::npos ? 0 : colon + 1);
  const bool is_command = lead.starts_with("to check");
  if (lead != "next:" && lead != "note:" && !is_command)
    return page.leaf("p", text, {{"class", class_of(entry.tone, entry.text)}});
  const auto paragraph = page.open("p", {{"class", lead == "note:" ? "note" : "next"}});
  page.leaf("b", lead);
  page.text(" ");
  page.leaf(is_command ? Literal("code") : Literal("span"), text.substr(colon + 2));
}

bool is_same(const Frame& a, const Frame& b) {
  return a.address == b.address && a.line == b.line && a.function == b.function && a.file == b.file;
}

void write_own_frame(Markup& page, const Frame& frame) {
  const auto item = page.open("li", {{"class", "own"}});
  write_place(page, place_with_source(frame));
  page.leaf("div", full_place(frame), {{"class", "quiet small"}});
}

void write_library_frames(Markup& page, std::span<const Frame> frames, bool unfolded) {
  const auto item = page.open("li");
  const auto fold = open_fold(page, unfolded, "library");
  page.leaf("summary", counted(frames.size(), "library frame"));
  for (const Frame& frame : frames) page.leaf("div", full_place(frame), {{"class", "small"}});
}

}  // namespace

void write_entries(Markup& page, std::span<const Entry> entries) {
  for (size_t i = 0; i < entries.size();) {
    if (entries[i].form != Entry::kRow) {
      if (!entries[i].text.empty()) write_paragraph(page, entries[i]);
      ++i;
      continue;
    }
    const auto list = page.open("dl");
    for (; i < entries.size() && entries[i].form == Entry::kRow; ++i) write_row(page, entries[i]);
  }
}

void write_place(Markup& page, std::string_view text) {
  const size_t gap = text.find("  ");
  const std::string_view place = text.substr(0, gap);
  const size_t colon = place.find_last_not_of("0123456789");
  if (gap == std::string_view::npos || colon + 1 == place.size() ||
      colon == std::string_view::npos || place[colon] != ':')
    return page.text(text);
  page.leaf("span", place, {{"class", "place"}});
  page.text(" ");
  page.leaf("code", text.substr(gap + 2));
}

Markup::Element open_fold(Markup& page, bool unfolded, std::string_view css_class) {
  Attributes attributes = {{"class", std::string(css_class)}};
  if (unfolded) attributes.push_back({"open", ""});
  return page.open("details", attributes);
}

void write_stack(Markup& page, std::string_view title, const Stack& stack,
                 const std::string& kernel, bool unfolded) {
  if (stack.empty()) return;
  Stack own = own_frames(stack, kernel);
  for (Frame& inner : frames_within(stack, kernel)) own.push_back(std::move(inner));
  const auto is_own = [&](const Frame& frame) {
    return std::any_of(own.begin(), own.end(),
                       [&](const Frame& one) { return is_same(one, frame); });
  };
  const auto fold = open_fold(page, unfolded, "more");
  page.leaf("summary", std::string(title) + " (" + counted(stack.size(), "frame") + ")");
  const auto list = page.open("ol", {{"class", "stack"}});
  for (auto frame = stack.begin(); frame != stack.end();) {
    const auto next = std::find_if(frame, stack.end(), is_own);
    if (next != frame) write_library_frames(page, {frame, next}, unfolded);
    if (next == stack.end()) break;
    write_own_frame(page, *next);
    frame = next + 1;
  }
}

}  // namespace cudaguard::report
