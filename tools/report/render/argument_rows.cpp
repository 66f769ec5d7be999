#include "tools/report/render/argument_rows.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tools/report/diagnose/tensor_maps.hpp"
#include "tools/report/diagnose/tensors.hpp"
#include "tools/report/diagnose/wording.hpp"
#include "tools/report/render/operation_words.hpp"
#include "tools/report/symbolize/names.hpp"

namespace cudaguard::report {
namespace {

using Tone = Page::Tone;

enum class Interest { kOdd, kPointer, kPlain };

struct Row {
  size_t position;
  std::string text;
  Interest interest;
  std::string contents;
  bool shown = false;
};

std::string describe(const Contents& contents, const Buffer& buffer) {
  if (contents.untouched) return "no write seen since it was allocated";
  std::string text;
  const auto add = [&](const std::string& part) { text += (text.empty() ? "" : ", ") + part; };
  if (contents.lowest) {
    const std::string lowest = print(*contents.lowest, contents.type);
    add(contents.lowest == contents.highest
            ? lowest
            : lowest + " to " + print(*contents.highest, contents.type));
  }
  if (contents.nans > 0) add(grouped(contents.nans) + " NaN");
  if (contents.infinities > 0) add(grouped(contents.infinities) + " infinite");
  return fmt::format("{}holds {} {}: {}", is_partial_view(buffer) ? "its storage " : "",
                     grouped(contents.elements), log::info(contents.type).dtype, text);
}

std::string describe(const TensorMap& map) {
  std::vector<std::string> strides;
  for (size_t i = map.record.rank() - 1; i-- > 0;)
    strides.push_back(grouped(map.record.strides[i]));
  std::string text = "a tensor map of " + extents_in_words(map.record);
  if (!strides.empty())
    text += fmt::format(", with {} of {} bytes", strides.size() == 1 ? "a stride" : "strides",
                        fmt::join(strides, " and "));
  if (map.excess != 0) text += fmt::format(": {} too long", counted(map.excess, "byte"));
  return text;
}

std::vector<Row> rows_of(const std::vector<Argument>& arguments, bool verbose) {
  std::vector<Row> rows;
  size_t position = 0;
  for (const Argument& argument : arguments) {
    ++position;
    const std::string type = verbose ? argument.type : short_type_name(argument.type);
    const auto text = [&](const std::string& place, const std::string& value) {
      const std::string head = type.empty() || place.empty() ? type + place : type + " " + place;
      return head.empty() ? value : head + " = " + value;
    };
    for (const Pointer& pointer : argument.pointers) {
      const std::optional<TensorMap>& map = pointer.tensor_map;
      const bool is_odd =
          (pointer.target != Target::kLive && pointer.target != Target::kEndOfLive) ||
          (map && map->excess != 0);
      rows.push_back({position, text(place_in(argument, pointer), describe(pointer)),
                      is_odd ? Interest::kOdd : Interest::kPointer,
                      map                ? describe(*map)
                      : pointer.contents ? describe(*pointer.contents, *pointer.buffer)
                                         : ""});
    }
    if (!argument.pointers.empty()) continue;
    const std::string size = "(" + counted(argument.size, "byte") + ")";
    rows.push_back(
        {position, text("", argument.value.empty() ? size : argument.value), Interest::kPlain});
  }
  return rows;
}

}  // namespace

void write_arguments(Page& page, const std::vector<Argument>& arguments, size_t most,
                     bool verbose) {
  std::vector<Row> rows = rows_of(arguments, verbose);
  size_t shown = 0;
  for (const Interest interest : {Interest::kOdd, Interest::kPointer, Interest::kPlain}) {
    for (Row& row : rows) {
      if (row.interest != interest || shown == most) continue;
      row.shown = true;
      ++shown;
    }
  }
  size_t labelled = 0;
  for (const Row& row : rows) {
    if (!row.shown) continue;
    page.row(row.position == labelled ? "" : fmt::format("argument {}", row.position), row.text,
             row.interest == Interest::kOdd ? Tone::kStrong : Tone::kPlain);
    if (!row.contents.empty()) page.row("", "  " + row.contents);
    labelled = row.position;
  }
  if (shown < rows.size()) {
    page.row("", fmt::format("and {} more; --verbose shows them", rows.size() - shown),
             Tone::kQuiet);
  }
}

}  // namespace cudaguard::report
