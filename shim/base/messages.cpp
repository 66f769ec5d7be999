#include "shim/base/messages.hpp"

#include <unistd.h>

#include "common/printable.hpp"
#include "shim/base/launcher.hpp"
#include "shim/base/program_stderr.hpp"

namespace cudaguard {

bool say(std::string_view text, MessageKind kind) {
  const std::string line = "cudaguard: " + printable(text) + '\n';
  return post(kind, line) || write_to_stderr(line);
}

bool write_to_stderr(std::string_view text) {
  return stderr_is_for_messages() && write_harmlessly(STDERR_FILENO, text);
}

void say_unwatched(std::string_view reason) {
  say(std::string(reason) + ". The program runs on, but it is NOT watched.",
      MessageKind::kUnwatched);
  Launcher::get().add(&RunSlot::unwatched);
}

}  // namespace cudaguard
