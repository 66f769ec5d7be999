#include "shim/device/device_reader.hpp"

namespace cudaguard {
namespace {

using log::BufferKind;
using Clock = std::chrono::steady_clock;

constexpr auto kLongestCopy = StagingBuffer::kLongestCopy;
/// Each further attempt at a batch needs the free of another of its buffers.
constexpr int kMostAttempts = 32;

/// What a part takes of the staging buffer at most.
constexpr uint64_t room_for(uint64_t size) { return size + 2 * StagingBuffer::kCell; }

void inspect(DeviceReader::ZoneJob& job, std::string_view bytes) {
  const char pattern = job.zone->pattern;
  // All bytes are equal if each equals the next, and memcmp is much faster than a search.
  job.is_damaged =
      bytes[0] != pattern || std::memcmp(bytes.data(), &bytes[1], bytes.size() - 1) != 0;
  if (!job.is_damaged) return;
  job.first = job.zone->address + bytes.find_first_not_of(pattern);
  job.last = job.zone->address + bytes.find_last_not_of(pattern);
}

}  // namespace

DeviceReader::DeviceReader(const DeviceAccess& access, Context& context, StreamKey stream,
                           bool may_launch)
    : driver_(access.driver),
      recorder_(access.recorder),
      memory_(access.memory),
      probe_(access.probe),
      staging_buffers_(access.staging_buffers),
      context_(context),
      staging_(*context.resources.staging),
      stream_(stream),
      may_launch_(may_launch) {}

DeviceReader::~DeviceReader() {
  if (is_following_) staging_.end_batch();
}

void DeviceReader::prepare() {
  if (staging_.is_pinned() || !context_.is_idle()) return;
  claim_staging();
  release_staging();
}

bool DeviceReader::claim_staging() {
  if (!driver_.register_host.function) return false;
  if (!claim_) claim_ = staging_.claim(patience_ + kLongestCopy);
  if (!claim_ || staging_.bytes()) return claim_.owns_lock();
  if (!staging_.is_hopeless() && context_.is_idle()) {
    probe_.beside_captures(stream_.handle, [&] { return staging_.pin(driver_); });
  }
  if (staging_.is_hopeless()) {
    recorder_.warn("device memory cannot be copied here, so there are no values and no redzones");
  }
  return staging_.bytes() != nullptr;
}

const OwnKernels* DeviceReader::kernels() const {
  return may_launch_ ? context_.resources.kernels() : nullptr;
}

bool DeviceReader::may_read(const ShadowMap::Buffer& allocation) const {
  const log::BufferRecord& record = allocation.record;
  return (!allocation.context || allocation.context == context_.owner) &&
         is_plain_device_memory(record.kind) && record.device == context_.device &&
         (record.reach & log::device_bit(context_.device)) != 0;
}

bool DeviceReader::may_read(uint64_t address, uint64_t size) const {
  // Only mappings may be joined, and a tensor in an expandable segment spans several.
  for (uint64_t at = address; at - address < size;) {
    const ShadowMap::Ref buffer = memory_.allocation_at(at);
    if (!buffer || !may_read(*buffer)) return false;
    const uint64_t end = buffer->record.address + buffer->padded_size();
    const bool holds_all = at == address && end - address >= size;
    if (!holds_all && buffer->record.kind != BufferKind::kMapped) return false;
    at = end;
  }
  return true;
}

CUresult DeviceReader::settle() {
  if (!earlier_work_ && uses_kernel() && claim_staging()) {
    const std::span<ZoneJob> later = std::exchange(zones_, {});
    run_kernel({});
    zones_ = later;
  }
  release_staging();
  if (!earlier_work_) {
    const Clock::time_point start = Clock::now();
    earlier_work_ = probe_.wait(context_, stream_, start + patience_);
    waited_ = Clock::now() - start;
  }
  return *earlier_work_;
}

void DeviceReader::flush() {
  if (!zones_.empty()) run({});
}

bool DeviceReader::read(std::span<Request> requests) {
  uint64_t room = StagingBuffer::kSize;
  for (const ZoneJob& job : zones_) room -= job.fills ? 0 : room_for(job.zone->size);
  uint64_t needed = 0;
  for (const Request& one : requests) needed += room_for(one.to.size());
  if (needed <= room) {
    run(requests);
  } else {
    flush();
    for (Request& one : requests) {
      for (size_t done = 0; done < one.to.size() && !one.is_left_out;) {
        const size_t size = std::min(StagingBuffer::kSize - room_for(0), one.to.size() - done);
        Request part{one.address + done, one.to.subspan(done, size)};
        run({&part, 1});
        one.is_left_out = part.is_left_out;
        done += size;
      }
    }
  }
  return std::ranges::none_of(requests, &Request::is_left_out);
}

/// Gives each part that is read its place in the staging buffer, as far from a cell's start as on
/// the device.
template <class Visit>
bool DeviceReader::for_each_place(std::span<const Request> requests, Visit visit) const {
  char* next = staging_.bytes();
  const auto place_for = [&](uint64_t address, uint64_t size) {
    const uint64_t lead = address % StagingBuffer::kCell;
    return std::exchange(next, next + (lead + size + StagingBuffer::kCell - 1) /
                                          StagingBuffer::kCell * StagingBuffer::kCell) +
           lead;
  };
  for (ZoneJob& job : zones_) {
    if (job.is_left_out) continue;
    const Zone& zone = *job.zone;
    char* place = job.fills ? nullptr : place_for(zone.address, zone.size);
    if (!visit(zone.address, zone.size, place, &job, nullptr)) return false;
  }
  for (const Request& one : requests) {
    if (one.is_left_out) continue;
    char* place = place_for(one.address, one.to.size());
    if (!visit(one.address, one.to.size(), place, nullptr, &one)) return false;
  }
  return true;
}

void DeviceReader::leave_out_freed(std::span<Request> requests) const {
  for (ZoneJob& job : zones_) job.is_left_out |= job.zone->is_gone;
  for (Request& one : requests) one.is_left_out |= !may_read(one.address, one.to.size());
}

void DeviceReader::collect(std::span<const Request> requests) {
  for_each_place(requests, [](uint64_t, uint64_t size, const char* place, ZoneJob* job,
                              const Request* request) {
    if (request) std::memcpy(request->to.data(), place, size);
    if (job && place) inspect(*job, {place, size});
    if (job) job->is_done = true;
    return true;
  });
}

void DeviceReader::run(std::span<Request> requests) {
  bool is_done = false;
  for (int attempt = 0; !is_done && attempt < kMostAttempts && fault_ == CUDA_SUCCESS &&
                        earlier_work_.value_or(CUDA_SUCCESS) == CUDA_SUCCESS && claim_staging();
       ++attempt) {
    const std::optional<bool> by_kernel = run_kernel(requests);
    is_done = by_kernel ? *by_kernel
                        : settle() == CUDA_SUCCESS && claim_staging() && run_copies(requests);
    if (!was_withdrawn_) break;
  }
  if (is_done) collect(requests);
  for (Request& one : requests) one.is_left_out |= !is_done;
  zones_ = {};
  release_staging();
}

std::optional<CUresult> DeviceReader::begin_batch(std::span<Request> requests, Mark mark) {
  const OwnKernels* own = kernels();
  if (!own || !staging_.is_mapped()) return std::nullopt;
  const auto add = [&](uint64_t address, uint64_t size, const char* place, ZoneJob* job,
                       const Request*) {
    return place ? staging_.add_copy(address, size, place)
                 : staging_.add_fill(address, size, job->zone->pattern);
  };
  // From the check until the batch can be withdrawn, a free in another thread waits.
  const CUresult result = staging_buffers_.between_frees([&] {
    leave_out_freed(requests);
    staging_.clear_jobs();
    return for_each_place(requests, add) ? staging_.begin_batch(driver_, *own, stream_.handle, mark)
                                         : CUDA_ERROR_NOT_READY;
  });
  if (result == CUDA_SUCCESS || is_sticky(result)) return result;
  if (is_refusal(result)) {
    context_.resources.give_up_kernels(recorder_, "its launch is refused");
  }
  return std::nullopt;
}

std::optional<bool> DeviceReader::run_kernel(std::span<Request> requests) {
  const bool had_copies = !context_.copies.is_empty();
  const PendingWork::Count copied = context_.copies.now();
  const std::optional<CUresult> begun = begin_batch(requests, {});
  CUresult state = begun.value_or(CUDA_ERROR_NOT_READY);
  bool is_done = false;
  if (state == CUDA_SUCCESS) {
    if (!staging_.batch_is_done()) {
      const Clock::time_point start = Clock::now();
      state = probe_.await(context_, stream_, earlier_work_ ? Duration(kLongestCopy) : patience_,
                           [&] { return staging_.batch_is_done(); });
      if (!earlier_work_) waited_ = Clock::now() - start;
    }
    if (state == CUDA_SUCCESS && !staging_.batch_is_done()) {
      context_.resources.give_up_kernels(recorder_, "it ended without doing its job");
    }
    is_done = staging_.end_batch();
  }
  if (state == CUDA_SUCCESS) context_.copies.drained(stream_, copied);
  was_withdrawn_ = state == CUDA_SUCCESS && !is_done && uses_kernel();
  if (!begun) return std::nullopt;
  const bool is_alone = earlier_work_ || (!had_copies && context_.pending_launches.is_empty());
  if (is_sticky(state) && *begun == CUDA_SUCCESS && is_alone) fault_ = state;
  if (!earlier_work_ || is_sticky(state)) earlier_work_ = state;
  return state == CUDA_SUCCESS && !uses_kernel() ? std::nullopt : std::optional(is_done);
}

bool DeviceReader::run_copies(std::span<Request> requests) {
  // From the check to the end of the copies, a free in another thread waits.
  return staging_.bytes() && staging_buffers_.between_frees([&] {
    leave_out_freed(requests);
    // A fill cannot be withdrawn, and may land late. That is harmless only in memory that the
    // program keeps until the launch behind it has ended, or whose free waits for the device.
    for (ZoneJob& job : zones_)
      job.is_left_out |= job.fills && !job.is_held && job.owner->record.kind != BufferKind::kDevice;
    bool issued = false;
    const CUresult result = probe_.beside_captures(stream_.handle, [&] {
      CUresult taken = CUDA_SUCCESS;
      for_each_place(requests, [&](uint64_t address, uint64_t size, char* place, ZoneJob* job,
                                   const Request*) {
        taken = place ? driver_.download(place, address, size, stream_.handle)
                      : driver_.fill(address, job->zone->pattern, size, stream_.handle);
        issued = issued || taken == CUDA_SUCCESS;
        return taken == CUDA_SUCCESS;
      });
      return taken;
    });
    const CUresult state =
        issued ? probe_.wait(context_, stream_, Clock::now() + kLongestCopy) : result;
    if (is_sticky(state)) fault_ = state;
    if (issued && state != CUDA_SUCCESS) staging_.abandon();
    return result == CUDA_SUCCESS && state == CUDA_SUCCESS;
  });
}

std::optional<CUresult> DeviceReader::follow(Mark mark) {
  const std::optional<CUresult> begun =
      !zones_.empty() && claim_staging() ? begin_batch({}, mark) : std::nullopt;
  is_following_ = begun == CUDA_SUCCESS;
  if (!is_following_) release_staging();
  return begun;
}

void DeviceReader::end_following() {
  if (!std::exchange(is_following_, false)) return;
  if (staging_.end_batch()) {
    collect({});
    zones_ = {};
  }
  release_staging();
}

}  // namespace cudaguard
