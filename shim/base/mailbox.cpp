#include "shim/base/mailbox.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <thread>

#include "shim/base/clock.hpp"
#include "shim/base/environment.hpp"
#include "shim/base/hidden_child.hpp"
#include "shim/base/program_stderr.hpp"

namespace cudaguard {
namespace {

using namespace std::chrono_literals;

constexpr std::array kEndings = {".finding", ".note", ".unwatched", ".started"};

void await_reader(const std::string& message) {
  const auto deadline = std::chrono::steady_clock::now() + 1s;
  while (access(message.c_str(), F_OK) == 0 && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(5ms);
}

}  // namespace

bool has_mailbox() { return mailbox_folder().starts_with('/'); }

bool post(MessageKind kind, std::string_view text) {
  static std::atomic<uint32_t> count{0};
  if (!has_mailbox()) return false;
  const std::string draft = mailbox_folder() + '/' + std::to_string(now_ns()) + '-' +
                            std::to_string(getpid()) + '-' + std::to_string(++count);
  const std::string message = draft + kEndings.at(static_cast<size_t>(kind));
  const int error = with_spare_descriptors([&] {
    const int file = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0) return errno;
    const bool is_whole = write_harmlessly(file, text);
    close(file);
    return is_whole ? 0 : EIO;
  });
  if (error != 0 || std::rename(draft.c_str(), message.c_str()) != 0) {
    unlink(draft.c_str());
    return false;
  }
  if (kind == MessageKind::kFinding && awaits_reader) await_reader(message);
  return true;
}

}  // namespace cudaguard
