#include "shim/checks/hazards/hazards.hpp"

namespace cudaguard {

/// Returns the former owners of the pieces that nothing has used before.
template <class ForEachAddress>
std::vector<Hazards::Stamped> Hazards::stamp(Stamp launch, const ForEachAddress& for_each_address) {
  std::vector<Stamped> reused;
  bool any_segment = false;
  {
    ShadowMap::View buffers(memory_.buffers);
    for_each_address(
        [&](uint64_t address) { any_segment |= buffers.stamp(address, launch, reused); });
  }
  if (!any_segment) return reused;
  ShadowMap::View pieces(memory_.pieces);
  for_each_address([&](uint64_t address) { pieces.stamp(address, launch, reused); });
  return reused;
}

std::vector<Hazards::Stamped> Hazards::stamp_arguments(Stamp with, const PendingLaunch& launch) {
  return stamp(with, [&](auto visit) {
    launch.kernel->for_each_pointer(launch.operation.tail, [&](uint64_t word, ArgumentWord place) {
      if (place.is_meant) visit(word);
    });
  });
}

void Hazards::launch_finished(CheckedLaunch& launch) {
  if (!any_stamp_.load(std::memory_order_relaxed)) return;
  check_reuse(stamp_arguments({}, launch.pending), launch.context, launch.stream, launch.pending);
}

void Hazards::launch_left_running(CheckedLaunch& launch) {
  const PendingLaunches::Ticket& ticket = launch.ticket;
  any_stamp_.store(true, std::memory_order_relaxed);
  std::vector<Stamped> reused = stamp_arguments(ticket.stamp, launch.pending);
  std::erase_if(reused, [&](const Stamped& one) {
    return one.stamps[0].queue == ticket.stamp.queue && one.stamps[1].queue == 0;
  });
  check_reuse(reused, launch.context, ticket.stream, launch.pending);
}

void Hazards::transfer_submitted(const CheckedCall<Transfer>& transfer) {
  if (!any_stamp_.load(std::memory_order_relaxed)) return;
  const std::vector<Stamped> reused =
      stamp({}, [&, extents = transfer.operation.extents()](auto visit) {
        for (const log::Extent& extent : extents) visit(extent.address);
      });
  if (!reused.empty())
    check_reuse(reused, transfer.context, StreamKey::of(transfer.call.stream),
                {transfer.operation});
}

void Hazards::check_reuse(std::span<const Stamped> reused, Context& context, StreamKey stream,
                          const PendingLaunch& user) {
  for (const Stamped& former : reused) {
    if (const auto launch = rival(former, context, stream)) {
      incidents_.note(log::Cause::kReusedInUse, context, {*launch, user}, former.record,
                      !context.pending_launches.may_wait_unseen(stream));
    }
  }
}

std::shared_ptr<const SharedLaunch> Hazards::rival(const Stamped& buffer, Context& context,
                                                   StreamKey stream) {
  const Precedence ordered = context.pending_launches.precedence_of(stream);
  for (const Stamp launch : buffer.stamps) {
    if (launch.queue == 0 || ordered.covers(launch)) continue;
    for (const auto& any : contexts_.all()) {
      if (auto pending = any->dead ? nullptr : any->pending_launches.unfinished(launch))
        return pending;
    }
  }
  return nullptr;
}

void Hazards::before_free(const CheckedCall<Free>& checked) {
  if (!any_stamp_.load(std::memory_order_relaxed)) return;
  const auto& [site, context, free, operation] = checked;
  for (const Stamped& buffer :
       memory_.buffers.stamped_in(free.address, std::max<uint64_t>(free.unmapped_size, 1))) {
    const log::BufferKind kind = buffer.record.kind;
    // Drivers wait for the device in the other frees, although nothing promises it.
    const bool waits =
        !free.stream && kind != log::BufferKind::kPool && kind != log::BufferKind::kMapped;
    // A free without a stream is ordered behind none, which the key of no stream stands for.
    const auto launch =
        rival(buffer, context, free.stream ? StreamKey::of(free.stream) : StreamKey{});
    if (!launch) continue;
    const auto stream = reinterpret_cast<CUstream>(launch->operation.record.stream);
    if (waits && (stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD)) continue;
    const ShadowMap::Free how{operation.record.sequence, operation.record.stack};
    incidents_.note(
        log::Cause::kFreedInUse, context, {*launch, {operation}}, how.applied_to(buffer.record),
        !waits && !context.pending_launches.may_wait_unseen(StreamKey::of(free.stream)));
  }
}

}  // namespace cudaguard
