// Steps that make trouble for the guard itself. The arguments name the steps, in order.
#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstddef>
#include <cstring>
#include <fstream>

#include "harness.hpp"

__global__ void add(int* x) { atomicAdd(x, 1); }

// Work and defects.

SCENARIO(start) { managed<int>(); }

SCENARIO(work) {
  int* total = managed<int>();
  for (int i = 0; i < 1500; ++i) {
    managed<int>();
    add<<<1, 1>>>(total);
  }
  finish();
  std::printf("total %d\n", *total);
}

SCENARIO(fault) {
  int* gone = nullptr;
  OK(cudaMalloc(&gone, 8 << 20));
  OK(cudaFree(gone));
  add<<<1, 1>>>(gone);  // @troubled_fault
  std::printf("sync %d\n", cudaDeviceSynchronize());
}

SCENARIO(bad_frees) {
  char* buffer = nullptr;
  OK(cudaMalloc(&buffer, 1000));
  std::printf("free %d\n", cudaFree(buffer + 8));
  OK(cudaFree(buffer));
  std::printf("free %d\n", cudaFree(buffer));
  cudaGetLastError();
}

template <int kDepth>
struct Nest {
  Nest<kDepth - 1> in;
};
template <>
struct Nest<0> {
  int* pointer;
};

__global__ void take_nests(Nest<20> shallow, Nest<40> deep, int* out) { *out = 1; }

SCENARIO(deep_structs) {
  int* word = managed<int>();
  Nest<20> shallow;
  Nest<40> deep;
  std::memcpy(&shallow, &word, sizeof word);
  std::memcpy(&deep, &word, sizeof word);
  take_nests<<<1, 1>>>(shallow, deep, nullptr);
  cudaDeviceSynchronize();
}

SCENARIO(host_pointer) {
  add<<<1, 1>>>(new int);  // @troubled_host_pointer
  cudaDeviceSynchronize();
}

SCENARIO(hold) {
  std::puts("holding");
  std::fflush(stdout);
  std::getchar();
}

SCENARIO(get_killed) {
  std::fflush(stdout);
  raise(SIGKILL);
}

// The file system, as far as this thread and its children can tell.

void refuse(int call, int error, int argument = 0, unsigned mask = 0, unsigned value = 0) {
  sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, unsigned(call), 0, 4),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, unsigned(offsetof(seccomp_data, args) + 8 * argument)),
      BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | unsigned(error)),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog filter{sizeof steps / sizeof *steps, steps};
  OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
}

SCENARIO(full_disk) {
  refuse(SYS_fallocate, ENOSPC);
  refuse(SYS_pwrite64, ENOSPC);
}
SCENARIO(no_fallocate) { refuse(SYS_fallocate, EOPNOTSUPP); }
SCENARIO(no_locks) { refuse(SYS_flock, ENOLCK); }
SCENARIO(no_shared_mappings) {
  refuse(SYS_mmap, ENODEV, 3, MAP_SHARED | MAP_ANONYMOUS, MAP_SHARED);
}
SCENARIO(read_only_folder) { refuse(SYS_openat, EROFS, 2, O_CREAT, O_CREAT); }

void limit_files_to(rlim_t bytes) {
  const rlimit limit{bytes, RLIM_INFINITY};
  OK(setrlimit(RLIMIT_FSIZE, &limit));
}

SCENARIO(no_file_size) { limit_files_to(0); }
SCENARIO(small_file_size) { limit_files_to(200'000); }
SCENARIO(any_file_size) { limit_files_to(RLIM_INFINITY); }

SCENARIO(close_others) {
  for (int descriptor = 3; descriptor < 64; ++descriptor) close(descriptor);
}

SCENARIO(use_up_descriptors) {
  const rlimit limit{64, 64};
  OK(setrlimit(RLIMIT_NOFILE, &limit));
  while (open("/dev/null", O_RDONLY) >= 0) {
  }
}

// The process's identity.

SCENARIO(clear_environment) { clearenv(); }
SCENARIO(become_nobody) { OK(setuid(65534)); }

// Ways to end.

SCENARIO(launch) {
  int* word = nullptr;
  OK(cudaMalloc(&word, sizeof(int)));
  add<<<1, 1>>>(word);
  finish();
}

__global__ void read_next(int* out, const int* in) { *out = in[1]; }

SCENARIO(silent_read) {
  int* words[2];
  for (int*& word : words) OK(cudaMalloc(&word, sizeof(int)));
  read_next<<<1, 1>>>(words[0], words[1]);
  finish();
}

SCENARIO(give_up) { std::abort(); }
SCENARIO(leave_at_once) { _exit(0); }
SCENARIO(leave_quickly) { std::quick_exit(0); }
SCENARIO(fail_at_once) { _exit(5); }
SCENARIO(end_main_thread) { pthread_exit(nullptr); }

bool is_inside_malloc() {
  void* frames[16];
  for (int i = backtrace(frames, 16); i-- > 0;) {
    Dl_info place{};
    if (dladdr(frames[i], &place) == 0 || !place.dli_sname) continue;
    for (const char* name : {"alloc", "free"}) {
      if (std::strstr(place.dli_sname, name) && std::strstr(place.dli_fname, "/libc.so"))
        return true;
    }
  }
  return false;
}

/// glibc's own exit() frees memory, so it deadlocks in any program if it interrupts malloc(). The
/// handler therefore tries again a moment later in that one case.
SCENARIO(exit_in_a_handler) {
  int* word = nullptr;
  OK(cudaMalloc(&word, sizeof(int)));
  add<<<1, 1>>>(word);
  EXPECT(!is_inside_malloc());  // Its first call loads the unwinder.
  std::signal(SIGALRM, [](int) {
    if (!is_inside_malloc()) std::exit(0);
    ualarm(100, 0);
  });
  ualarm(3000, 0);
  while (true) {
    add<<<1, 1>>>(word);
    cudaDeviceSynchronize();
  }
}

// Descriptor 2.

SCENARIO(close_stderr) { close(2); }

SCENARIO(open_data) {
  EXPECT_EQ(open("data", O_WRONLY | O_CREAT, 0600), 2);
  EXPECT_EQ(write(2, "precious", 8), 8);
}

SCENARIO(read_data_too) { EXPECT(open("data", O_RDONLY) > 2); }
SCENARIO(redirect_as_a_daemon) {
  const int file = open("errors", O_WRONLY | O_CREAT | O_APPEND, 0600);
  EXPECT_EQ(dup2(file, 2), 2);
  close(file);
}

SCENARIO(redirect_by_dup2) { EXPECT_EQ(dup2(open("errors", O_WRONLY | O_CREAT, 0600), 2), 2); }
SCENARIO(redirect_by_freopen) { EXPECT(std::freopen("errors", "w", stderr)); }

// Signals and children.

volatile sig_atomic_t signals_seen = 0;

SCENARIO(handle_children) {
  std::signal(SIGCHLD, [](int) {
    signals_seen = 1;
    while (waitpid(-1, nullptr, WNOHANG) > 0) {
    }
  });
  pthread_atfork([] { signals_seen = 1; }, nullptr, nullptr);
}

SCENARIO(ignore_children) { std::signal(SIGCHLD, SIG_IGN); }

SCENARIO(expect_no_trace) {
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  EXPECT(sigisemptyset(&blocked));
  EXPECT_EQ(signals_seen, 0);
  EXPECT_EQ(waitpid(-1, nullptr, WNOHANG | __WALL), -1);
}

SCENARIO(handle_bus_errors) {
  struct sigaction action {};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int, siginfo_t* info, void*) {
    _exit(info->si_code == BUS_ADRERR ? 42 : 43);
  };
  OK(sigaction(SIGBUS, &action, nullptr));
}

SCENARIO(bus_error) {
  void* page = mmap(nullptr, 4096, PROT_WRITE, MAP_SHARED, memfd_create("empty", 0), 0);
  *static_cast<volatile char*>(page) = 1;
}

SCENARIO(bus_signal) { kill(getpid(), SIGBUS); }

bool has_log_open_or_mapped() {
  char name[4096];
  for (int descriptor = 0; descriptor < 64; ++descriptor) {
    const std::string link = "/proc/self/fd/" + std::to_string(descriptor);
    const ssize_t size = readlink(link.c_str(), name, sizeof name);
    if (size > 0 && memmem(name, size, ".bin", 4)) return true;
  }
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find(".bin") != std::string::npos) return true;
  }
  return false;
}

void expect_success_of(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

SCENARIO(fork_worker) {
  std::fflush(stdout);
  EXPECT(has_log_open_or_mapped());
  const pid_t child = fork();
  if (child == 0) std::exit(has_log_open_or_mapped() ? 4 : 0);
  expect_success_of(child);
}

// This runs no fork handlers.
SCENARIO(clone_worker) {
  std::fflush(stdout);
  const pid_t child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
  if (child == 0) std::exit(0);
  expect_success_of(child);
}

int main(int argc, char** argv) {
  for (int step = 1; step < argc; ++step) scenarios().at(argv[step])();
}
