#include "shim/device/stream_probe.hpp"

#include <unistd.h>

#include <thread>

namespace cudaguard {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

namespace {

constexpr Clock::duration kLongestBetweenQueries = 50ms;

/// Under WSL, launches stay in a buffer of the driver's until something asks for their stream.
Clock::duration time_to_first_query() {
  static const bool is_wsl = access("/dev/dxg", F_OK) == 0;
  return is_wsl ? 0ms : 5ms;
}

/// A sleep overshoots by some 60 microseconds, so short kernels are spun for. Later, sleeping a
/// sixteenth of the time so far keeps the delay in proportion.
void rest(Clock::duration waited) {
  if (waited < 1ms) {
    std::this_thread::yield();
  } else {
    std::this_thread::sleep_for(std::min<Clock::duration>(waited / 16, 1ms));
  }
}

}  // namespace

bool StreamProbe::ask_if_capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = driver_.is_capturing(stream, &status);
  // The second case is the legacy stream while a blocking stream captures.
  return result == CUDA_SUCCESS ? status != CU_STREAM_CAPTURE_STATUS_NONE
                                : result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
}

CUresult StreamProbe::unless_capturing(CUstream stream, const std::function<CUresult()>& calls) {
  if (!has_open_capture()) return calls();
  if (stream && is_capturing(stream)) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  return in_relaxed_mode(calls);
}

CUresult StreamProbe::in_relaxed_mode(const std::function<CUresult()>& calls) {
  // Another thread's global-mode capture bans queries on every stream, except in relaxed mode.
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  const CUresult relaxed = driver_.exchange_capture_mode(&mode);
  if (relaxed != CUDA_SUCCESS && has_open_capture()) return relaxed;
  const CUresult result = calls();
  if (relaxed == CUDA_SUCCESS) driver_.exchange_capture_mode(&mode);
  return result;
}

CUresult StreamProbe::between_pauses(const std::function<CUresult()>& calls) {
  for (const Clock::time_point start = Clock::now(); Clock::now() - start < 100ms;
       std::this_thread::yield()) {
    if (const Exclusion::Use use(queries_); use.allowed) return calls();
  }
  return CUDA_ERROR_NOT_READY;
}

CUresult StreamProbe::beside_captures(CUstream stream, const std::function<CUresult()>& calls) {
  return between_pauses([&] { return unless_capturing(stream, calls); });
}

CUresult StreamProbe::in_context(const Context& context, const std::function<CUresult()>& calls) {
  return between_pauses([&] {
    if (context.destroyed) return CUDA_ERROR_INVALID_CONTEXT;
    const PushedContext pushed(driver_, context.owner);
    if (pushed) return calls();
    return is_final(pushed.result()) ? pushed.result() : CUDA_ERROR_INVALID_CONTEXT;
  });
}

CUresult StreamProbe::ask(Context& context, StreamKey stream, bool only_if_busy) {
  const Moment asked = context.pending_launches.now();
  const PendingWork::Count held = context.holds.now();
  CUresult result = CUDA_ERROR_NOT_READY;
  if (const Exclusion::Use use(queries_);
      context.destroyed || (only_if_busy && !context.pending_launches.is_busy(stream))) {
    result = CUDA_ERROR_INVALID_HANDLE;  // Another thread may have destroyed it.
  } else if (use.allowed) {
    result = unless_capturing(stream.handle, [&] { return driver_.query_stream(stream.handle); });
  }

  if (result == CUDA_SUCCESS) {
    context.pending_launches.drained(stream, asked);
    context.holds.drained(stream, held);
  }
  if (is_refusal(result) && driver_.query_stream.function &&
      !driver_.variables_at_start.blocks_launches) {
    recorder_.warn(
        "this driver refuses queries from a CUPTI callback, so launches are not waited for. A "
        "finding will list all that were in flight; CUDA_LAUNCH_BLOCKING=1 narrows that to one");
  }
  return result;
}

CUresult StreamProbe::wait(Context& context, StreamKey stream, Deadline deadline) {
  const Clock::time_point start = Clock::now();
  while (true) {
    const CUresult result = ask(context, stream, false);
    const Clock::time_point now = Clock::now();
    if (result != CUDA_ERROR_NOT_READY || now >= deadline) return result;
    rest(now - start);
  }
}

CUresult StreamProbe::poll(Context& context, StreamKey stream, Clock::duration limit,
                           const std::function<bool()>& is_there) {
  const Clock::time_point start = Clock::now();
  const Deadline deadline = start + limit;
  Clock::time_point next_query = start + time_to_first_query();
  while (!is_there()) {
    const Clock::time_point now = Clock::now();
    if (now >= next_query || now >= deadline) {
      const CUresult result = ask(context, stream, false);
      if (result == CUDA_SUCCESS || is_final(result)) return result;
      if (now >= deadline) return is_there() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
      next_query = now + std::clamp<Clock::duration>(now - start, 5ms, kLongestBetweenQueries);
    }
    rest(now - start);
  }
  return CUDA_SUCCESS;
}

CUresult StreamProbe::ask_unmarked_streams(Context& context, bool is_current) {
  CUresult overall = CUDA_SUCCESS;
  for (const StreamKey stream : context.pending_launches.unmarked_streams()) {
    const bool is_default =
        stream.handle == CU_STREAM_LEGACY || stream.handle == CU_STREAM_PER_THREAD;
    if (is_default && !is_current) continue;
    const CUresult result = ask(context, stream, true);
    if (is_sticky(result)) return result;
    if (result == CUDA_ERROR_NOT_READY) overall = result;
  }
  return overall;
}

CUresult StreamProbe::ask_after_copies(Context& context, StreamKey stream) {
  // The legacy stream answers for an ended thread's own, since it waits for that.
  if (!stream.is_reachable()) {
    return stream.has_lost_its_thread() ? ask(context, StreamKey::of(CU_STREAM_LEGACY), false)
                                        : CUDA_ERROR_INVALID_HANDLE;
  }
  // Between pauses, no other thread can destroy the stream.
  return between_pauses([&] {
    if (!context.copies.contains(stream)) return CUDA_SUCCESS;
    return unless_capturing(stream.handle, [&] { return driver_.query_stream(stream.handle); });
  });
}

bool StreamProbe::is_quiet(Context& context, StreamKey own, Clock::duration patience) {
  if (!context.pending_launches.is_empty()) return false;
  if (context.copies.is_empty()) return true;
  const Clock::time_point start = Clock::now();
  for (const StreamKey stream : context.copies.streams()) {
    if (stream == own) continue;
    const PendingWork::Count asked = context.copies.now();
    CUresult state = ask_after_copies(context, stream);
    // A stream that has often outlasted a wait may be waiting for the host.
    if (state == CUDA_ERROR_NOT_READY && patience > 0ms && context.holds.is_empty() &&
        context.pending_launches.timeouts(stream) < WaitPolicy::kMostStalls) {
      for (; state == CUDA_ERROR_NOT_READY && Clock::now() - start < patience;
           state = ask_after_copies(context, stream))
        rest(Clock::now() - start);
      if (state == CUDA_ERROR_NOT_READY) context.pending_launches.count_timeout(stream);
    }
    if (state != CUDA_SUCCESS) return false;
    context.copies.drained(stream, asked);
  }
  return true;
}

CUresult StreamProbe::ask_from_outside(Context& context, StreamKey stream) {
  bool was_asked = false;
  const CUresult state = in_context(context, [&] {
    was_asked = true;
    if (!context.is_green() && stream.is_reachable() && context.pending_launches.is_busy(stream)) {
      const Moment asked = context.pending_launches.now();
      const CUresult result =
          unless_capturing(stream.handle, [&] { return driver_.query_stream(stream.handle); });
      if (result == CUDA_SUCCESS) context.pending_launches.drained(stream, asked);
      return result;
    }
    // Any stream tells of the context's error. This thread's own would first have to be made.
    const CUresult result =
        unless_capturing(CU_STREAM_LEGACY, [&] { return driver_.query_stream(CU_STREAM_LEGACY); });
    return is_final(result) ? result : CUDA_ERROR_INVALID_HANDLE;
  });
  return was_asked || is_final(state) ? state : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult StreamProbe::ask_all_from_outside(Context& context) {
  CUresult overall = CUDA_SUCCESS;
  for (const PendingLaunches::Front& front : context.pending_launches.fronts()) {
    const CUresult result = ask_from_outside(context, front.stream);
    if (is_final(result)) return result;
    if (result == CUDA_ERROR_NOT_READY || (result != CUDA_SUCCESS && front.is_marked))
      overall = CUDA_ERROR_NOT_READY;
  }
  return overall;
}

bool StreamProbe::is_healthy(Context& context) {
  if (context.is_green()) return false;
  const auto ask_legacy = [&] {
    const CUresult state = ask(context, StreamKey::of(CU_STREAM_LEGACY), false);
    return state == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : state;
  };
  return in_context(context, ask_legacy) == CUDA_SUCCESS;
}

}  // namespace cudaguard
