// The pinned memory through which one context's buffers are read, and the jobs that wait there for
// the shim's kernel. A batch may wait behind other work for long, so whoever frees memory can
// withdraw it.
#pragma once

#include <array>
#include <chrono>
#include <mutex>
#include <span>
#include <vector>

#include "shim/base/exclusion.hpp"
#include "shim/base/locks.hpp"
#include "shim/device/own_kernels.hpp"
#include "shim/device/pinned_memory.hpp"

namespace cudaguard {

/// Claim it before any call but is_pinned() and withdraw().
class StagingBuffer {
 public:
  /// One batch holds the zones, and all the snapshots and windows that the default options allow.
  static constexpr size_t kSize = 13U << 20;
  /// The kernel copies aligned cells of this size.
  static constexpr uint64_t kCell = 16;
  /// What one warp does at a time, unless it has a share of a large copy.
  static constexpr uint64_t kLargestJob = 4096;
  static constexpr size_t kMostJobs = 512;
  /// For a batch on an idle stream. Only a device that is stuck for other reasons takes this long.
  static constexpr std::chrono::seconds kLongestCopy{2};

  using Claim = std::unique_lock<std::timed_mutex>;

  struct Job {
    CUdeviceptr address;
    CUdeviceptr to;  ///< Zero to fill the bytes with `pattern`.
    uint32_t size;
    uint32_t pattern;
  };

  /// Each batch has its own, since the kernel of a withdrawn one still writes here.
  struct alignas(64) Slot {
    uint32_t ticket;  ///< Zero once it is withdrawn.
    uint32_t started;
    uint32_t done;
  };

  /// Waits for another thread's batch to end. The claim is empty if it does not in time.
  Claim claim(std::chrono::steady_clock::duration patience) {
    Claim free(user_, std::try_to_lock);
    return free ? std::move(free) : Claim(user_, std::chrono::system_clock::now() + patience);
  }
  bool is_pinned() const { return is_pinned_; }

  /// kSize bytes. Null until pin() has succeeded.
  char* bytes() const { return memory_ ? memory_->bytes() + sizeof(Head) : nullptr; }
  bool is_mapped() const { return memory_->is_mapped(); }
  bool is_hopeless() const { return attempts_ >= kMostAttempts && !memory_; }
  /// In the current context.
  CUresult pin(const Driver& driver);
  /// A copy into it did not finish in time, and may still land.
  void abandon();

  void clear_jobs() { jobs_.clear(); }
  /// Both are multiples of kCell apart. False if there is no room for the jobs.
  bool add_copy(uint64_t address, uint64_t size, const char* to);
  bool add_fill(uint64_t address, uint64_t size, char pattern);

  /// Queues the kernel. From here to end_batch() the batch can be withdrawn.
  CUresult begin_batch(const Driver& driver, const OwnKernels& kernels, CUstream stream, Mark mark);
  bool batch_is_done() const { return load_shared(slot_->done) == ticket_; }
  /// Returns whether all jobs were done. If not, none will be from now on.
  bool end_batch();

  /// For any thread. When it returns, no job touches these bytes any more.
  void withdraw(uint64_t address, uint64_t size);

 private:
  static constexpr int kMostAttempts = 16;  ///< Each abandoned mapping stays pinned.
  static constexpr size_t kSlots = 64;

  struct Head {
    std::array<Slot, kSlots> slots;
    std::array<Job, kMostJobs> jobs;
  };

  Head& head() const { return *reinterpret_cast<Head*>(memory_->bytes()); }
  /// False if the kernel is at work and does not finish.
  bool stop_batch();

  std::timed_mutex user_;
  std::atomic<bool> is_pinned_{false};
  std::unique_ptr<PinnedMemory> memory_;
  std::vector<std::unique_ptr<PinnedMemory>> abandoned_;
  int attempts_ = 0;
  std::vector<Job> jobs_;
  std::array<uint32_t, kSlots> last_tickets_{};
  uint32_t ticket_ = 0;
  Slot* slot_ = nullptr;

  FastMutex mutex_;
  bool is_pending_ = false;  ///< While it is set, nothing above changes.
};

/// Those of all contexts. Thread-safe.
class StagingBuffers {
 public:
  void add(const std::shared_ptr<StagingBuffer>& staging);

  /// Runs `body`, which checks that some memory is live and then starts to read or fill it. A free
  /// in another thread waits for it.
  template <class Body>
  auto between_frees(Body body) {
    return reads_and_frees_.between_events(body);
  }

  /// Call it between recording a free and letting the memory go. When it returns, no work of the
  /// shim's touches these bytes any more.
  void keep_off(uint64_t address, uint64_t size);

 private:
  Exclusion reads_and_frees_{2 * StagingBuffer::kLongestCopy};
  FastMutex mutex_;
  std::vector<std::weak_ptr<StagingBuffer>> buffers_;
};

}  // namespace cudaguard
