#include "shim/base/gate.hpp"

#include <array>
#include <cstdio>
#include "shim/base/messages.hpp"

namespace cudaguard {
namespace {

std::array<char, 512> unwatched_reason{};

}  // namespace

void give_up(const char* reason) noexcept {
  if (inert.exchange(true)) return;
  std::snprintf(unwatched_reason.data(), unwatched_reason.size(), "%s", reason);
  try {
    if (const auto listener = on_give_up.load()) listener(reason);
    say_unwatched(reason);
  } catch (const std::exception&) {
    constexpr std::string_view kLastWords =
        "cudaguard: out of memory; the program is NOT watched\n";
    write_to_stderr(kLastWords);
  }
}

const char* why_unwatched() {
  return unwatched_reason[0] != 0 ? unwatched_reason.data()
                                  : "this process was forked after CUDA had started";
}

}  // namespace cudaguard
