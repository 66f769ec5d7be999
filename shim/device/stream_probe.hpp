// Asks whether a stream has drained, without blocking and without ever disturbing a capture.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>

#include "shim/base/exclusion.hpp"
#include "shim/device/contexts.hpp"

namespace cudaguard {

/// Thread-safe.
class StreamProbe {
 public:
  using Deadline = std::chrono::steady_clock::time_point;

  StreamProbe(const Driver& driver, Recorder& recorder) : driver_(driver), recorder_(recorder) {}

  bool has_open_capture() const { return open_captures_ > 0; }
  void capture_began() { ++open_captures_; }
  /// After a late attach, one may end that was not seen to begin.
  void capture_ended() {
    if (open_captures_ > 0) --open_captures_;
  }

  /// The driver is asked only while a capture is open.
  bool is_capturing(CUstream stream) { return has_open_capture() && ask_if_capturing(stream); }

  /// Returns success, a sticky error, CUDA_ERROR_NOT_READY, or another error if the stream cannot
  /// be asked. A drained stream's launches are retired.
  CUresult ask(Context& context, StreamKey stream, bool only_if_busy);

  /// Asks until the time is up. It polls because cuStreamSynchronize has no time limit.
  CUresult wait(Context& context, StreamKey stream, Deadline deadline);

  /// The same, for something that the stream writes to pinned memory. A fault never writes it, so
  /// the stream is asked now and then. Success may also mean that it has drained without.
  template <class Condition>
  CUresult await(Context& context, StreamKey stream, Deadline::duration limit, Condition is_there) {
    return is_there() ? CUDA_SUCCESS : poll(context, stream, limit, is_there);
  }

  /// Asks each stream once that has launches in flight without a mark. Returns a sticky
  /// error, or else CUDA_ERROR_NOT_READY if one is still busy, or else success.
  CUresult ask_unmarked_streams(Context& context, bool is_current);
  /// One stream of any context, from any thread. CUDA_ERROR_NOT_READY is a sure answer.
  CUresult ask_from_outside(Context& context, StreamKey stream);
  /// All its busy streams, with the answers of ask_unmarked_streams().
  CUresult ask_all_from_outside(Context& context);

  /// Whether the current context is seen to have no launch, copy or set in flight. Copies on `own`
  /// do not count. Those on other streams are waited for, for at most `patience`.
  bool is_quiet(Context& context, StreamKey own = {}, Deadline::duration patience = {});

  /// Makes `calls` with a context pushed, which no other thread can destroy meanwhile. Without
  /// that, returns the context's sticky error, CUDA_ERROR_NOT_READY if it is worth another try, or
  /// else CUDA_ERROR_INVALID_CONTEXT.
  CUresult in_context(const Context& context, const std::function<CUresult()>& calls);

  /// Whether a context, current or not, is seen to have had no fault.
  bool is_healthy(Context& context);

  /// Makes driver calls that concern `stream`, which may be null, unless they would disturb a
  /// capture.
  CUresult beside_captures(CUstream stream, const std::function<CUresult()>& calls);

  /// For calls that are slow enough for a capture to begin meanwhile.
  CUresult in_relaxed_mode(const std::function<CUresult()>& calls);

  /// Between these two no stream is queried: one could start capturing, or be destroyed.
  void pause() { queries_.begin_event(); }
  void resume() { queries_.end_event(); }

 private:
  bool ask_if_capturing(CUstream stream);
  CUresult between_pauses(const std::function<CUresult()>& calls);
  CUresult ask_after_copies(Context& context, StreamKey stream);
  CUresult poll(Context& context, StreamKey stream, Deadline::duration limit,
                const std::function<bool()>& is_there);
  CUresult unless_capturing(CUstream stream, const std::function<CUresult()>& calls);

  const Driver& driver_;
  Recorder& recorder_;
  Exclusion queries_;
  std::atomic<int> open_captures_{0};
};

}  // namespace cudaguard
