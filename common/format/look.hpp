// What `cudaguard-report --look` tells the shim of a kernel: which of its pointers lead to data
// that its addresses depend on. The answer is a line for each pointer, and then a line that ends
// it.
#pragma once

#include <cstdint>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

namespace cudaguard {

inline constexpr const char* kLookFlag = "--look";

/// A pointer through which the kernel was seen to read or write.
struct LookedAtPointer {
  /// A `reach` that was still growing when the look ended.
  static constexpr uint64_t kUnbounded = ~uint64_t{0};

  uint32_t offset = 0;  ///< In the launch's arguments.
  bool is_needed = false;
  uint64_t reach = 0;  ///< How many bytes from the pointer on were read.

  bool operator==(const LookedAtPointer&) const = default;
};

struct Look {
  bool has_code = false;  ///< Without it no replay is possible, and so no data is needed.
  std::vector<LookedAtPointer> pointers;

  std::string text() const {
    std::ostringstream out;
    out.imbue(std::locale::classic());
    for (const auto& [offset, is_needed, reach] : pointers)
      out << (is_needed ? "needed " : "unneeded ") << offset << ' ' << reach << '\n';
    out << (has_code ? "end\n" : "no-code\n");
    return out.str();
  }

  /// Empty unless the text is a whole answer.
  static std::optional<Look> parse(const std::string& text) {
    std::istringstream in(text);
    in.imbue(std::locale::classic());
    Look look;
    std::string word;
    while (in >> word && (word == "needed" || word == "unneeded")) {
      LookedAtPointer& pointer = look.pointers.emplace_back();
      pointer.is_needed = word == "needed";
      in >> pointer.offset >> pointer.reach;
    }
    look.has_code = word == "end";
    return look.has_code || word == "no-code" ? std::optional(look) : std::nullopt;
  }
};

}  // namespace cudaguard
