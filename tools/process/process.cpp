#include "tools/process/process.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <string>
#include <system_error>
#include <thread>

#include "common/printable.hpp"

namespace cudaguard::launcher {
namespace {

constexpr int kKilledBySignal = 128;

int as_shell_status(int status) {
  return WIFSIGNALED(status) ? kKilledBySignal + WTERMSIG(status) : WEXITSTATUS(status);
}

pid_t checked_fork() {
  std::fflush(stdout);
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start a process");
  return child;
}

int wait_and_forward(pid_t child, const sigset_t& signals) {
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    siginfo_t info{};
    const int signal = sigwaitinfo(&signals, &info);
    // What the terminal sends has reached the program already.
    if (signal > 0 && signal != SIGCHLD && info.si_code != SI_KERNEL && info.si_pid != child)
      kill(child, signal);
  }
  return as_shell_status(status);
}

}  // namespace

void become(char** command) {
  execvp(command[0], command);
  const int error = errno;
  std::fprintf(stderr, "cudaguard: cannot run %s: %s\n", printable(command[0]).c_str(),
               std::strerror(error));
  _exit(error == ENOENT ? kNotFound : kCannotExecute);
}

int supervise(char** command) {
  sigset_t signals;
  sigset_t before;
  sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2})
    sigaddset(&signals, signal);
  sigprocmask(SIG_BLOCK, &signals, &before);
  const auto on_child =
      std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, there is no status to get.

  const pid_t child = checked_fork();
  if (child == 0) {
    std::signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, &before, nullptr);
    become(command);
  }
  const int status = wait_and_forward(child, signals);
  std::signal(SIGPIPE, SIG_IGN);  // A stderr without a reader must not change the exit status.
  return status;
}

Captured capture(std::vector<std::string> command, std::chrono::seconds limit,
                 const std::function<void()>& prepare) {
  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  const int output = memfd_create("output", MFD_CLOEXEC);
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t child = checked_fork();
  if (child == 0) {
    dup2(output, STDOUT_FILENO);
    try {
      prepare();
    } catch (const std::exception& error) {
      dprintf(STDOUT_FILENO, "%s", error.what());
      _exit(kCannotExecute);
    }
    const int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (nowhere >= 0) dup2(nowhere, STDERR_FILENO);
    become(words.data());
  }
  const auto deadline = std::chrono::steady_clock::now() + limit;
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (std::chrono::steady_clock::now() > deadline) kill(child, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  Captured result{as_shell_status(status),
                  std::string(std::max<off_t>(lseek(output, 0, SEEK_END), 0), '\0')};
  result.output.resize(
      std::max<ssize_t>(pread(output, result.output.data(), result.output.size(), 0), 0));
  close(output);
  return result;
}

}  // namespace cudaguard::launcher
