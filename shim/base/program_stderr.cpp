#include "shim/base/program_stderr.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <optional>

// System calls are made directly: tools that interpose the C library's functions keep a table of
// the process's descriptors, which those of a hidden child would confuse.

namespace cudaguard {
namespace {

constexpr int kDescriptorsSearched = 4096;
constexpr time_t kLongestStallSeconds = 5;

struct FileId {
  dev_t device;
  ino_t inode;
  mode_t type;
  bool operator==(const FileId&) const = default;
};

std::optional<FileId> file_of(int descriptor) {
  struct stat status {};
  if (syscall(SYS_fstat, descriptor, &status) != 0) return std::nullopt;
  return FileId{status.st_dev, status.st_ino, status.st_mode & S_IFMT};
}

/// An inherited descriptor lacks the flag, and so does one from dup2().
bool closes_on_exec(int descriptor) {
  return (syscall(SYS_fcntl, descriptor, F_GETFD) & FD_CLOEXEC) != 0;
}

const std::optional<FileId>& first_stderr() {
  static const std::optional<FileId> first =
      closes_on_exec(STDERR_FILENO) ? std::nullopt : file_of(STDERR_FILENO);
  return first;
}

[[gnu::constructor]] void remember_stderr() {
  const int saved_errno = errno;
  first_stderr();
  errno = saved_errno;
}

/// The source of a dup2() mostly stays open, as in pytest's capture, or else the reading end of its
/// pipe does, as in Jupyter's. pipe() itself never gives that end the higher number.
bool has_twin(const FileId& file) {
  const auto state_of = [](int descriptor) {
    return std::pair(syscall(SYS_fcntl, descriptor, F_GETFL),
                     syscall(SYS_lseek, descriptor, off_t{0}, SEEK_CUR));
  };
  for (int other = 0; other < kDescriptorsSearched; ++other) {
    if (other == STDERR_FILENO || file_of(other) != file) continue;
    const bool is_capture = S_ISFIFO(file.type) && other > STDERR_FILENO;
    if (is_capture || state_of(other) == state_of(STDERR_FILENO)) return true;
  }
  return false;
}

/// freopen() leaves the stream fully buffered, which it otherwise hardly ever is.
bool stream_was_reopened() {
  constexpr int kUnbuffered = 0x2;  // These are part of glibc's ABI.
  constexpr int kLineBuffered = 0x200;
  constexpr int kOwnBuffer = 0x1;
  return stderr && stderr->_fileno == STDERR_FILENO &&
         (stderr->_flags & (kUnbuffered | kLineBuffered | kOwnBuffer)) == 0;
}

/// A terminal, or a file that is only appended to, as a daemon's log is.
bool is_made_for_text(const FileId& file) {
  if (S_ISCHR(file.type)) return isatty(STDERR_FILENO) != 0;
  return S_ISREG(file.type) && (syscall(SYS_fcntl, STDERR_FILENO, F_GETFL) &
                                (O_ACCMODE | O_APPEND)) == (O_WRONLY | O_APPEND);
}

/// After one stall, nothing more is waited for until the reader has woken up.
bool has_room(int descriptor) {
  static std::atomic<bool> stalled{false};
  pollfd wanted{descriptor, POLLOUT, 0};
  timespec left{stalled ? 0 : kLongestStallSeconds, 0};
  long ready = 0;
  do {
    ready = syscall(SYS_ppoll, &wanted, 1, &left, nullptr, 0);
  } while (ready < 0 && errno == EINTR);
  stalled = ready == 0;
  return ready > 0;
}

/// Returns an errno, or zero.
int write_all(int descriptor, std::string_view text) {
  const std::optional<FileId> file = file_of(descriptor);
  if (!file) return EBADF;
  const bool can_block = !S_ISREG(file->type);
  while (!text.empty()) {
    if (can_block && !has_room(descriptor)) return EAGAIN;
    const size_t size = can_block ? std::min<size_t>(text.size(), PIPE_BUF) : text.size();
    const long written = syscall(SYS_write, descriptor, text.data(), size);
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) return written < 0 ? errno : EIO;
    text.remove_prefix(written);
  }
  return 0;
}

}  // namespace

bool stderr_is_for_messages() {
  const std::optional<FileId> file = file_of(STDERR_FILENO);
  if (!file) return false;
  if (file == first_stderr()) return true;
  return !closes_on_exec(STDERR_FILENO) &&
         (is_made_for_text(*file) || stream_was_reopened() || has_twin(*file));
}

bool write_harmlessly(int descriptor, std::string_view text) {
  sigset_t signals;
  sigset_t before;
  sigset_t pending;
  sigemptyset(&signals);
  for (const int signal : {SIGPIPE, SIGXFSZ, SIGTTOU}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, &before);
  sigpending(&pending);
  const int error = write_all(descriptor, text);
  const int raised = error == EPIPE ? SIGPIPE : error == EFBIG ? SIGXFSZ : 0;
  if (raised != 0 && sigismember(&pending, raised) == 0) {
    const timespec now{};
    sigemptyset(&signals);
    sigaddset(&signals, raised);
    sigtimedwait(&signals, nullptr, &now);
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return error == 0;
}

}  // namespace cudaguard
