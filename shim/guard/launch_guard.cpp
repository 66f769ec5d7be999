// The launch state machine. One LaunchWatch takes one launch through these steps, all on the
// launching thread.
//
// Before the driver's call:
//  1. Decide whether to wait. It does not in `async`, nor for a kernel that can end only after the
//     call has returned, such as a collective (see WaitPolicy). If it waits, it takes the context's
//     turnstile, so that an error has one possible cause.
//  2. Wait for the stream's earlier launches, so that their error is not blamed on this one.
//  3. Record the launch, and let the checks read device memory. A fault kills the context, so all
//     that a report needs is taken now. This step also waits for the stream's earlier copies.
//  4. Add the launch to its stream's queue. From here on, any thread that meets a sticky error
//     counts it among the suspects.
//
// After the call, the launch ends in one of four states, and is counted exactly once:
//  - Refused: the call failed, so no kernel ran. A sticky error here is that of earlier work,
//    unless CUDA_LAUNCH_BLOCKING made the driver wait for this launch.
//  - Failed: the wait met a sticky error. It is reported, and this call returns it.
//  - Finished: its progress mark was written, or its stream drained. It leaves the queue.
//  - Left running: it was not waited for, or outlasted the wait. It stays in the queue, with a mark
//    behind it, until the mark is written or the stream is seen to drain.
//
// Rules:
//  - The waits for the stream, before and after the call, share one allowance of wait_ms. Every
//    other wait has a limit of its own, so no launch can hang here.
//  - The staging buffer is released before a finding is reported, and before the turnstile.
//  - A captured launch does not run, and takes none of these steps.
#include "shim/guard/launch_guard.hpp"

#include "shim/guard/last_waits.hpp"

namespace cudaguard {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// The wait for earlier work, once it has often run out on this stream or for this kernel.
constexpr auto kShortWait = 1ms;

/// What was asked for at the start or by the first launch. The driver may have heard either.
const DriverVariables& asked_of(const Driver& driver) {
  static const DriverVariables either = [&] {
    const DriverVariables now = DriverVariables::read();
    const DriverVariables& then = driver.variables_at_start;
    return DriverVariables{now.blocks_launches || then.blocks_launches,
                           now.has_few_queues || then.has_few_queues};
  }();
  return either;
}

class LaunchWatch {
 public:
  LaunchWatch(Services& services, const CallSite& site, const Launch& launch)
      : services_(services),
        site_(site),
        context_(services.contexts.of(site.context, launch.stream)),
        stream_(StreamKey::of(launch.stream)),
        patience_(services.options.wait),
        asked_(asked_of(services.driver)),
        checked_(services.device, site_, *context_, stream_, *launch_) {
    checked_.graph = launch.is_graph ? launch.handle : nullptr;
    launch_->kernel = services.kernels.find(launch, site.kernel_name);
  }

  ~LaunchWatch() { launch_->is_attended.store(false, std::memory_order_release); }
  LaunchWatch(const LaunchWatch&) = delete;
  LaunchWatch& operator=(const LaunchWatch&) = delete;

  void before(const Launch& launch) {
    const Options& options = services_.options;
    services_.checks.launch_begins(checked_);
    // With few queues in the device, streams share them. A mark that waits behind a collective
    // there could hold up the launch that the collective needs.
    may_mark_ =
        site_.may_use_device &&
        !((checked_.has_collective || launch_->kernel->is_collective) && asked_.has_few_queues);
    const bool is_alive = !context_->dead;
    waits_ = is_alive && !options.async && patience_ > 0ms && !launch.needs_other_devices &&
             !checked_.has_collective && !context_->pending_launches.waits_for_host() &&
             policy().waits_this_time();
    if (waits_) turn_ = context_->turnstile.take_turn(options.wait);
    services_.set_up_resources(*context_, site_);
    const bool may_read = is_alive && await_earlier_launches();

    describe(launch);
    run_checks_before(may_read);
    if (may_read && !context_->dead) await_other_work();
    launch_->place = services_.recorder.writer().add_operation(launch_->operation);
    checked_.ticket = context_->pending_launches.add(stream_, launch_);
  }

  CUresult after(CUresult result) {
    PendingLaunches& pending_launches = context_->pending_launches;
    // A launch that returns a sticky error is a victim, unless the driver waited for it.
    if (is_sticky(result) && asked_.blocks_launches && !context_->dead) return fail(result);
    if (result != CUDA_SUCCESS) {
      pending_launches.refused(checked_.ticket, result);
      count(log::Gap::kRefused);
      services_.checks.launch_refused(checked_);
      return services_.notice(result, site_, stream_.handle);
    }
    check_at_exit(services_);
    services_.checks.launch_submitted(checked_);
    CUresult outcome =
        asked_.blocks_launches && !checked_.graph ? see_if_it_ended() : CUDA_ERROR_NOT_READY;
    if (outcome == CUDA_ERROR_NOT_READY && waits_) outcome = wait_for_launch();
    if (is_sticky(outcome)) return fail(outcome);
    if (outcome == CUDA_SUCCESS) {
      launch_->kernel->set_last_good(launch_->operation);
      reader().end_following();
      services_.checks.launch_finished(checked_);
      count(gap());
    } else {
      count(log::Gap::kNotWaitedFor);
      leave_running();
    }
    return result;
  }

 private:
  WaitPolicy& policy() { return launch_->kernel->policy; }
  DeviceReader& reader() { return checked_.reader; }

  void run_checks_before(bool may_wait) {
    if (!context_->dead) {
      checked_.pointees = find_pointees(services_.memory, services_.options, *launch_->kernel,
                                        launch_->operation.tail);
      checked_.miss(checked_.pointees.gap);
      checked_.may_read = may_wait && context_->handle == site_.context && site_.may_use_device;
    }
    services_.checks.prepare_launch(checked_);
    services_.checks.before_launch(checked_);
  }

  /// The first reason why a launch that was waited for has not been checked in full, if any.
  std::optional<log::Gap> gap() const {
    using enum log::Gap;
    if (launch_->operation.record.type == log::OperationType::kGraphLaunch) return kGraph;
    if (!launch_->kernel->layout) return kUnknownArguments;
    if (!services_.options.redzones || !services_.options.values) return kTurnedOff;
    return site_.may_use_device ? checked_.gap() : kSeenInCallback;
  }

  /// Each launch is counted once: as checked in full, or under the first reason why it was not.
  void count(std::optional<log::Gap> why) {
    log::RecordWriter& writer = services_.recorder.writer();
    if (!why) return writer.count_checked_launch();
    writer.count(services_.options.async ? std::min(*why, log::Gap::kAsync) : *why);
  }

  /// So that an error of earlier work is not laid at this launch's door. Returns whether the stream
  /// may be waited for, and read.
  bool await_earlier_launches() {
    PendingLaunches& pending_launches = context_->pending_launches;
    const Options& options = services_.options;
    const bool reads_anyway = options.async && (options.values || options.redzones);
    const bool has_mark = may_mark_ && context_->resources.has_marks();
    if (options.async && !reads_anyway && has_mark) return false;
    CUresult state = CUDA_SUCCESS;
    was_quiet_ = pending_launches.is_empty();
    if (!was_quiet_) {
      state = services_.probe.ask_unmarked_streams(*context_, context_->handle == site_.context);
      services_.notice(state, site_, stream_.handle);
    }
    if (is_sticky(state) || !waits_) {
      reader().set_patience(kShortWait);
      return !is_sticky(state) && reads_anyway && pending_launches.is_empty();
    }
    const bool stalls =
        policy().often_stalls() || pending_launches.timeouts(stream_) >= WaitPolicy::kMostStalls;
    const Clock::duration limit =
        stalls ? std::min<Clock::duration>(patience_, kShortWait) : patience_;
    reader().set_patience(limit);
    if (was_quiet_ || !pending_launches.is_busy(stream_)) return true;
    // A batch of the shim's would only lengthen the queue.
    const Clock::time_point start = Clock::now();
    state = reader().uses_kernel()
                ? services_.probe.await(*context_, stream_, limit,
                                        [&] { return !pending_launches.is_busy(stream_); })
                : services_.probe.wait(*context_, stream_, start + limit);
    patience_ -= Clock::now() - start;
    reader().set_patience(std::min(limit, patience_));
    take_answer(state);
    return state == CUDA_SUCCESS;
  }

  /// About the stream's earlier work.
  void take_answer(CUresult state) {
    if (state == CUDA_ERROR_NOT_READY && waits_) {
      waits_ = false;
      context_->pending_launches.count_timeout(stream_);
      policy().stalled();
    }
    services_.notice(state, site_, stream_.handle);
  }

  /// The shim's own batch has waited for it, if there was one.
  void await_other_work() {
    const bool is_surely_idle =
        was_quiet_ && context_->copies.is_empty() && !policy().wants_idle_stream();
    if (waits_ && !(is_surely_idle && reader().uses_kernel())) reader().settle();
    patience_ -= reader().time_waited();
    take_answer(reader().earlier_work().value_or(CUDA_SUCCESS));
  }

  void describe(const Launch& launch) {
    Recorder& recorder = services_.recorder;
    Kernel& kernel = *launch_->kernel;
    const auto type =
        launch.is_graph ? log::OperationType::kGraphLaunch : log::OperationType::kLaunch;
    log::Operation& operation = launch_->operation;
    operation = recorder.describe(type, kernel.symbol, context_->device, launch.stream);
    operation.record.index = recorder.writer().count_launch();
    operation.record.occurrence = ++kernel.launches;
    kernel.describe(launch, operation);
    launch_->tensor_maps = services_.memory.tensor_maps.find_in(operation.tail);
    launch_->code = services_.codes.find(launch.handle);
    if (launch_->code) operation.record.code = launch_->code->record.id;
  }

  /// The driver should have waited for it, but may not have heard that it is to.
  CUresult see_if_it_ended() {
    const CUresult state = services_.probe.ask(*context_, stream_, false);
    if (is_sticky(state)) return state;
    const bool is_trusted =
        is_refusal(state) && services_.driver.variables_at_start.blocks_launches;
    if (state != CUDA_SUCCESS && !is_trusted) return CUDA_ERROR_NOT_READY;
    context_->pending_launches.submitted(checked_.ticket, false);
    context_->pending_launches.drained(stream_, context_->pending_launches.now());
    return CUDA_SUCCESS;
  }

  CUresult wait_for_launch() {
    const std::optional<Mark> mark =
        context_->pending_launches.submitted(checked_.ticket, reader().uses_kernel());
    const CUresult state = mark ? wait_for_mark(*mark) : wait_for_stream();
    if (state == CUDA_SUCCESS) policy().finished_in_time();
    if (state != CUDA_ERROR_NOT_READY) return state;
    if (!reader().earlier_work()) {
      policy().doubt();
    } else if (2 * patience_ > services_.options.wait) {  // It has had a fair chance.
      policy().outlasted();
    }
    return state;
  }

  /// The waits before and after the launch share one allowance.
  CUresult wait_for_stream() {
    return services_.probe.wait(*context_, stream_, Clock::now() + patience_);
  }

  CUresult wait_for_mark(Mark mark) {
    const Moment asked = context_->pending_launches.now();
    const std::optional<CUresult> followed = reader().follow(mark);
    MarkKind kind = followed && *followed != CUDA_SUCCESS ? MarkKind::kNone : MarkKind::kKernel;
    const CUresult queued = followed ? *followed : queue_mark(mark, kind);
    context_->pending_launches.marked(checked_.ticket, kind);
    is_marked_ = kind != MarkKind::kNone;
    if (kind != MarkKind::kKernel) return is_sticky(queued) ? queued : wait_for_stream();
    const auto is_through = [&] { return followed ? reader().has_followed() : mark.is_written(); };
    const CUresult state = services_.probe.await(*context_, stream_, patience_, is_through);
    if (state != CUDA_SUCCESS) return state;
    if (!is_through()) {
      context_->resources.give_up_kernels(services_.recorder, "it ended without doing its job");
    }
    context_->pending_launches.drained(stream_, asked);
    return state;
  }

  CUresult queue_mark(Mark mark, MarkKind& kind) {
    return context_->resources.queue_mark(services_.driver, services_.recorder, stream_.handle,
                                          mark, kind);
  }

  /// The driver too makes a thread wait that is far ahead of the device.
  CUresult await_room_for_mark() {
    PendingLaunches& pending_launches = context_->pending_launches;
    pending_launches.submitted(checked_.ticket, false);
    const CUresult state = services_.probe.await(
        *context_, stream_, std::min(checked_.ticket.patience_for_room, services_.options.wait),
        [&] { return pending_launches.has_room_for_mark(checked_.ticket); });
    pending_launches.waited_for_room(checked_.ticket);
    return state;
  }

  void leave_running() {
    const bool wants_mark =
        may_mark_ && !is_marked_ && !context_->dead && context_->resources.has_marks();
    CUresult queued = wants_mark && checked_.ticket.patience_for_room > 0ms ? await_room_for_mark()
                                                                            : CUDA_SUCCESS;
    if (const std::optional<Mark> mark =
            context_->pending_launches.submitted(checked_.ticket, wants_mark)) {
      // A write is cheaper. A kernel's mark is beyond doubt, and keeps the waited launches exact.
      const bool prefers_kernel = !services_.options.async && reader().uses_kernel();
      MarkKind kind = prefers_kernel ? MarkKind::kKernel : MarkKind::kWrite;
      queued = queue_mark(*mark, kind);
      context_->pending_launches.marked(checked_.ticket, kind);
      is_marked_ = kind != MarkKind::kNone;
    }
    if (!is_marked_) services_.recorder.count(log::Gap::kUnmarked);
    reader().end_following();
    services_.checks.launch_left_running(checked_);
    services_.notice(queued, site_, stream_.handle);
  }

  CUresult fail(CUresult error) {
    reader().end_following();  // Other threads need the staging buffer while this one reports.
    count(gap());
    services_.incidents.device_error(*context_, error, {nullptr, site_.context});
    context_->pending_launches.refused(checked_.ticket, error);
    return error;
  }

  Services& services_;
  CallSite site_;
  std::shared_ptr<Context> context_;
  StreamKey stream_;
  Clock::duration patience_;
  const DriverVariables& asked_;
  bool waits_ = false;
  bool was_quiet_ = false;  ///< No launch was in flight when this one came.
  bool may_mark_ = true;
  bool is_marked_ = false;
  Turnstile::Turn turn_;  ///< It ends last, after the reader has let go of the staging buffer.
  const std::shared_ptr<SharedLaunch> launch_ = std::make_shared<SharedLaunch>();
  CheckedLaunch checked_;
};

}  // namespace

After guard_launch(Services& services, const CallSite& site, const Launch& launch) {
  // A captured launch does not run. It counts when its graph is launched.
  if (services.probe.is_capturing(launch.stream)) {
    return [&services, site, launch](CUresult result) {
      if (result == CUDA_SUCCESS) services.graphs().captured(site, launch.stream, launch);
      return services.notice(result, site, launch.stream);
    };
  }
  auto watch = std::make_shared<LaunchWatch>(services, site, launch);
  watch->before(launch);
  return [watch = std::move(watch)](CUresult result) { return watch->after(result); };
}

}  // namespace cudaguard
