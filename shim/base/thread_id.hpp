// The calling thread's number, as debuggers and `top` show it.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>
#include <cstdint>

namespace cudaguard {

inline uint32_t thread_id() {
  thread_local const auto id = static_cast<uint32_t>(syscall(SYS_gettid));
  return id;
}

}  // namespace cudaguard
