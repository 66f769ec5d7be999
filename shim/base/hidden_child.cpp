// A process that has called exec always signals its parent. So the command is the child of a
// go-between, which signals nobody. That shares the program's memory and the waiting thread's
// thread-local state, as after vfork. It allocates nothing and takes no lock, since the program may
// die with the lock held, and it makes its system calls directly, as program_stderr.cpp explains.
#include "shim/base/hidden_child.hpp"

#include <poll.h>
#include <sched.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <span>

#include "shim/base/program_stderr.hpp"

/// clone() under its other name, since ThreadSanitizer takes every clone() for a fork.
extern "C" int plain_clone(int (*body)(void*), void* stack, int flags, void* argument,
                           ...) asm("__clone");

namespace cudaguard {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kStackSize = 256U << 10;
constexpr size_t kMostOutput = 16U << 20;
constexpr long kCloseRange = 436;  // On every architecture. Older headers lack it.
constexpr rlim_t kMostClosedOneByOne = 65536;
constexpr std::chrono::seconds kTimeToDie{1};
// The ends of the socket, as the lowest numbers that the go-between has free.
constexpr int kOurEnd = STDIN_FILENO;
constexpr int kChildsEnd = STDOUT_FILENO;

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

void close_all_but_stderr() {
  syscall(SYS_close, STDIN_FILENO);
  syscall(SYS_close, STDOUT_FILENO);
  if (syscall(kCloseRange, STDERR_FILENO + 1, ~0U, 0) == 0) return;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  for (rlim_t one = STDERR_FILENO + 1; one < std::min(limit.rlim_cur, kMostClosedOneByOne); ++one)
    syscall(SYS_close, one);
}

class GoBetween {
 public:
  GoBetween(ChildJob& job, std::span<char> output)
      : job_(job),
        arguments_(pointers_to(job.words)),
        environment_(pointers_to(job.environment)),
        output_(output),
        unsent_(job.input) {
    posix_spawn_file_actions_init(&actions_);
    posix_spawn_file_actions_adddup2(&actions_, kChildsEnd, STDIN_FILENO);
    if (!job.shares_terminal)
      posix_spawn_file_actions_adddup2(&actions_, kChildsEnd, STDERR_FILENO);
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_init(&attributes_);
    posix_spawnattr_setsigmask(&attributes_, &none);
    // In a group of its own, what is meant for the program's job does not stop it.
    const int group = job.shares_terminal ? 0 : POSIX_SPAWN_SETPGROUP;
    posix_spawnattr_setflags(&attributes_, static_cast<short>(POSIX_SPAWN_SETSIGMASK | group));
  }
  ~GoBetween() {
    posix_spawn_file_actions_destroy(&actions_);
    posix_spawnattr_destroy(&attributes_);
  }
  GoBetween(const GoBetween&) = delete;
  GoBetween& operator=(const GoBetween&) = delete;

  static int main(void* self) {
    static_cast<GoBetween*>(self)->serve();
    return 0;
  }

  ChildEnd end{.kind = ChildEnd::kKilled, .code = SIGKILL};  // Unless the go-between lives on.

 private:
  void serve() {
    const bool may_print = stderr_is_for_messages();
    close_all_but_stderr();
    if (const int error = start()) return finish(ChildEnd::kNotStarted, error);
    await();
    if (may_print && job_.is_to_be_printed && job_.is_to_be_printed(end))
      end.printed = write_harmlessly(STDERR_FILENO, {output_.data(), end.output_size});
  }

  /// Returns an errno, or zero.
  int start() {
    const std::array<uint64_t, 4> default_action{};  // If SIGCHLD is ignored, there is no status.
    syscall(SYS_rt_sigaction, SIGCHLD, &default_action, nullptr, sizeof(uint64_t));
    std::array<int, 2> ends{};
    if (syscall(SYS_socketpair, AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0) return errno;
    const int error = posix_spawn(&child_, arguments_[0], &actions_, &attributes_,
                                  arguments_.data(), environment_.data());
    syscall(SYS_close, kChildsEnd);
    return error;
  }

  void await() {
    const Clock::time_point deadline = Clock::now() + job_.limit;
    int status = 0;
    while (!has_ended(status)) {
      if (Clock::now() > deadline) {
        syscall(SYS_kill, job_.shares_terminal ? child_ : -child_, SIGKILL);
        while (!has_ended(status) && Clock::now() < deadline + kTimeToDie) exchange();
        return finish(ChildEnd::kTimedOut, 0);
      }
      exchange();
    }
    while (receive()) {
    }
    if (WIFEXITED(status)) return finish(ChildEnd::kExited, WEXITSTATUS(status));
    finish(ChildEnd::kKilled, WTERMSIG(status));
  }

  bool has_ended(int& status) const {
    return syscall(SYS_wait4, child_, &status, WNOHANG, nullptr) > 0;
  }

  /// Waits a moment at most.
  void exchange() {
    const bool sends = send();
    pollfd wanted{is_open_ ? kOurEnd : -1, static_cast<short>(POLLIN | (sends ? POLLOUT : 0)), 0};
    timespec moment{0, is_open_ ? 20'000'000 : 500'000};
    syscall(SYS_ppoll, &wanted, 1, &moment, nullptr, 0);
    receive();
  }

  /// Returns whether there is more to send.
  bool send() {
    for (; !unsent_.empty(); unsent_ = unsent_.subspan(1)) {
      std::string_view& part = unsent_.front();
      const long sent = syscall(SYS_sendto, kOurEnd, part.data(), part.size(),
                                MSG_DONTWAIT | MSG_NOSIGNAL, nullptr, 0);
      if (sent < 0 && errno == EAGAIN) return true;
      if (sent < 0) break;
      part.remove_prefix(sent);
      if (!part.empty()) return true;
    }
    unsent_ = {};
    syscall(SYS_shutdown, kOurEnd, SHUT_WR);
    return false;
  }

  /// Returns whether any output was kept.
  bool receive() {
    std::array<char, 4096> surplus{};
    const bool keeps = end.output_size < output_.size();
    const std::span<char> room = keeps ? output_.subspan(end.output_size) : surplus;
    const long size =
        syscall(SYS_recvfrom, kOurEnd, room.data(), room.size(), MSG_DONTWAIT, nullptr, nullptr);
    if (size == 0 || (size < 0 && errno != EAGAIN)) is_open_ = false;
    if (size <= 0 || !keeps) return false;
    end.output_size += size;
    return true;
  }

  void finish(ChildEnd::Kind kind, int code) {
    end.kind = kind;
    end.code = code;
  }

  const ChildJob& job_;
  std::vector<char*> arguments_;
  std::vector<char*> environment_;
  std::span<char> output_;
  std::span<std::string_view> unsent_;
  posix_spawn_file_actions_t actions_{};
  posix_spawnattr_t attributes_{};
  pid_t child_ = 0;
  bool is_open_ = true;
};

/// Returns an errno, or zero once the child has ended. Its stack grows down from `stack_top`.
int run_in_clone(int (*body)(void*), void* argument, char* stack_top) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);  // The program's handlers must not run in it.
  const pid_t process = plain_clone(body, stack_top, CLONE_VM | CLONE_VFORK, argument);
  const int error = process < 0 ? errno : 0;
  if (process > 0) syscall(SYS_wait4, process, nullptr, __WCLONE, nullptr);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return error;
}

}  // namespace

ChildEnd run_hidden(ChildJob job) {
  void* memory = mmap(nullptr, kStackSize + kMostOutput, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return {.code = errno};
  char* output = static_cast<char*>(memory) + kStackSize;
  GoBetween go_between(job, {output, kMostOutput});
  const int error = run_in_clone(GoBetween::main, &go_between, output);
  ChildEnd end = error != 0 ? ChildEnd{.code = error} : go_between.end;
  end.output.assign(output, end.output_size);
  munmap(memory, kStackSize + kMostOutput);
  return end;
}

int with_spare_descriptors(const std::function<int()>& body) {
  struct Attempt {
    const std::function<int()>& body;
    int error;
  } attempt{body, body()};
  if (attempt.error != EMFILE) return attempt.error;
  std::vector<char> stack(kStackSize);
  const auto again = [](void* argument) noexcept {
    Attempt& own = *static_cast<Attempt*>(argument);
    close_all_but_stderr();
    own.error = own.body();
    return 0;
  };
  run_in_clone(again, &attempt, stack.data() + stack.size());
  return attempt.error;
}

}  // namespace cudaguard
