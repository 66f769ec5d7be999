#include "shim/device/staging_buffer.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

namespace cudaguard {
namespace {

constexpr unsigned kWarpSize = 32;
constexpr size_t kMostWarps = 16;
/// A kernel that has started needs microseconds, unless its context has died.
constexpr std::chrono::seconds kLongestBatch{1};

static_assert(sizeof(StagingBuffer::Job) == 24, "the kernel has the layout too");

}  // namespace

CUresult StagingBuffer::pin(const Driver& driver) {
  ++attempts_;
  memory_ = PinnedMemory::pin(driver, sizeof(Head) + kSize, false);
  if (!memory_) return CUDA_ERROR_OUT_OF_MEMORY;
  head().slots = {};
  last_tickets_ = {};
  is_pinned_ = true;
  return CUDA_SUCCESS;
}

void StagingBuffer::abandon() {
  is_pinned_ = false;
  abandoned_.push_back(std::move(memory_));
}

bool StagingBuffer::add_copy(uint64_t address, uint64_t size, const char* to) {
  const uint64_t lead = address % kCell;
  const uint64_t step = kLargestJob * (1 + size / (kMostWarps * kLargestJob + 1));
  for (uint64_t done = 0; done < lead + size; done += step) {
    if (jobs_.size() == kMostJobs) return false;
    jobs_.push_back({address - lead + done, memory_->on_device(to - lead + done),
                     static_cast<uint32_t>(std::min(step, lead + size - done)), 0});
  }
  return true;
}

bool StagingBuffer::add_fill(uint64_t address, uint64_t size, char pattern) {
  for (uint64_t done = 0; done < size; done += kLargestJob) {
    if (jobs_.size() == kMostJobs) return false;
    jobs_.push_back({address + done, 0, static_cast<uint32_t>(std::min(kLargestJob, size - done)),
                     static_cast<unsigned char>(pattern)});
  }
  return true;
}

CUresult StagingBuffer::begin_batch(const Driver& driver, const OwnKernels& kernels,
                                    CUstream stream, Mark mark) {
  size_t index = 0;
  while (index < kSlots && load_shared(head().slots[index].done) != last_tickets_[index]) ++index;
  if (index == kSlots) return CUDA_ERROR_NOT_READY;
  slot_ = &head().slots[index];
  ticket_ = std::max(ticket_ + 1, 1U);
  std::copy(jobs_.begin(), jobs_.end(), head().jobs.begin());
  std::atomic_ref(slot_->ticket).store(ticket_, std::memory_order_release);

  CUdeviceptr slot = memory_->on_device(slot_);
  CUdeviceptr jobs = memory_->on_device(head().jobs.data());
  uint32_t ticket = ticket_;
  auto count = static_cast<uint32_t>(jobs_.size());
  std::array<void*, 6> parameters = {&slot, &jobs, &mark.address, &ticket, &count, &mark.value};
  const unsigned threads = kWarpSize * std::clamp<size_t>(count, 1, kMostWarps);
  {
    const std::lock_guard lock(mutex_);
    is_pending_ = true;
  }
  const CUresult result = driver.launch(kernels.serve, 1U, 1U, 1U, threads, 1U, 1U, 0U, stream,
                                        parameters.data(), nullptr);
  if (result == CUDA_SUCCESS) {
    last_tickets_[index] = ticket_;
  } else {
    end_batch();
  }
  return result;
}

bool StagingBuffer::stop_batch() {
  store_shared(slot_->ticket, 0);
  const auto deadline = std::chrono::steady_clock::now() + kLongestBatch;
  while (load_shared(slot_->started) == ticket_ && !batch_is_done()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

bool StagingBuffer::end_batch() {
  const std::lock_guard lock(mutex_);
  is_pending_ = false;
  if (batch_is_done()) return load_shared(slot_->ticket) == ticket_;
  if (!stop_batch()) abandon();
  return false;
}

void StagingBuffer::withdraw(uint64_t address, uint64_t size) {
  const std::lock_guard lock(mutex_);
  const auto touches_it = [&](const Job& job) {
    return job.address - address < size || address - job.address < job.size;
  };
  if (is_pending_ && !batch_is_done() && std::any_of(jobs_.begin(), jobs_.end(), touches_it)) {
    stop_batch();
  }
}

void StagingBuffers::add(const std::shared_ptr<StagingBuffer>& staging) {
  const std::lock_guard lock(mutex_);
  std::erase_if(buffers_, [](const auto& one) { return one.expired(); });
  buffers_.push_back(staging);
}

void StagingBuffers::keep_off(uint64_t address, uint64_t size) {
  reads_and_frees_.let_uses_end();
  const std::lock_guard lock(mutex_);
  for (const auto& one : buffers_) {
    if (const auto staging = one.lock()) staging->withdraw(address, size);
  }
}

}  // namespace cudaguard
