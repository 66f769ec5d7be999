// This folder is what it takes to live in another program's process: the gate, locks, messages,
// hidden child processes, import patching and the list of loaded modules. It knows nothing of CUDA.
//
// Rules for code that runs inside someone else's process:
//  - Every entry goes through through_gate().
//  - No lock that a callback needs is held without a time limit across a driver call or an unwind.
//  - Locks are taken in the order that locks.hpp gives.
//  - No global state is ever destroyed.
//  - A child that was forked after cuInit does nothing at all.
//  - The environment is read only while CUDA starts. See environment.hpp.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cerrno>
#include <exception>

namespace cudaguard {

inline std::atomic<bool> inert{false};
inline thread_local bool inside_gate = false;
/// Raised by the wrapper or the CUPTI callback, whichever saw this thread's driver call first.
inline thread_local int calls_being_handled = 0;

/// For exit handlers. If so, exit() was called from a signal handler that interrupted the shim or
/// the driver, and this thread may hold any of their locks.
inline bool is_interrupted() { return inside_gate || calls_being_handled > 0; }

/// Tells the user, and stops the shim for good.
void give_up(const char* reason) noexcept;
/// If set, it hears the reason first, and keeps it in the log.
inline std::atomic<void (*)(const char* reason)> on_give_up{nullptr};
/// Once the shim is inert.
const char* why_unwatched();

/// Runs `body`, unless this thread is already inside the shim: its own driver calls re-enter the
/// hooks. The program's errno survives, and neither an exception nor a cancellation crosses.
template <class Body>
void through_gate(Body&& body) noexcept {
  if (inside_gate || inert.load(std::memory_order_relaxed)) return;
  inside_gate = true;
  const int saved_errno = errno;
  int cancel_state = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  try {
    body();
  } catch (const std::exception& error) {
    give_up(error.what());
  } catch (...) {
    give_up("an unknown internal error");
  }
  pthread_setcancelstate(cancel_state, nullptr);
  errno = saved_errno;
  inside_gate = false;
}

}  // namespace cudaguard
