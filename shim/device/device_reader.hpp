// Reads device memory and fills zones, in the order of a stream: with the shim's kernel, or else
// with copies once the stream has drained. It touches only live, unmanaged, unimported memory of
// the context's own device.
#pragma once

#include <span>

#include "shim/device/stream_probe.hpp"
#include "shim/state/memory/memory.hpp"

namespace cudaguard {

/// What every reader works with.
struct DeviceAccess {
  const Driver& driver;
  Recorder& recorder;
  const Memory& memory;
  StreamProbe& probe;
  StagingBuffers& staging_buffers;
};

/// For one launch, in the context that is current. It has the context's staging buffer only while a
/// batch is under way. If another thread frees memory of a batch, the batch is made again without
/// that.
class DeviceReader {
 public:
  using Duration = std::chrono::steady_clock::duration;

  struct Request {
    uint64_t address;
    std::span<char> to;
    bool is_left_out = false;
  };

  struct ZoneJob {
    ShadowMap::Ref owner;
    Zone* zone = nullptr;  ///< The owner's.
    bool is_argument = false;
    /// The program has promised to keep the buffer until this launch has ended.
    bool is_held = false;
    bool is_left_out = false;
    bool fills = false;  ///< Or else it checks.
    bool is_done = false;
    bool is_damaged = false;
    uint64_t first = 0;  ///< The addresses of the first and last bytes that differ.
    uint64_t last = 0;
  };

  /// For the zones of one batch together.
  static constexpr uint64_t kMostZoneBytes = 3U << 20;

  DeviceReader(const DeviceAccess& access, Context& context, StreamKey stream, bool may_launch);
  ~DeviceReader();
  DeviceReader(const DeviceReader&) = delete;
  DeviceReader& operator=(const DeviceReader&) = delete;

  /// Pins the context's staging buffer, if that is still to be done and nothing is in flight: the
  /// driver may wait for the device meanwhile.
  void prepare();
  bool uses_kernel() const { return kernels() != nullptr; }

  bool may_read(const ShadowMap::Buffer& allocation) const;
  bool may_read(uint64_t address, uint64_t size) const;

  /// The longest wait for the stream's earlier work.
  void set_patience(Duration patience) { patience_ = patience; }
  /// Waits for that work, unless a batch has. Success, a sticky error, or why it is not known.
  CUresult settle();
  /// Empty if nothing has waited for it.
  std::optional<CUresult> earlier_work() const { return earlier_work_; }
  Duration time_waited() const { return waited_; }

  /// They are done with the next batch, and must live until then.
  void add(std::span<ZoneJob> zones) { zones_ = zones; }
  void flush();
  /// Whether the shim's kernel is to run before the launch even if nothing more is read: to serve
  /// the zones, or to wait for earlier copies.
  bool has_batch_ahead() const {
    return uses_kernel() && (!zones_.empty() || (!earlier_work_ && !context_.copies.is_empty()));
  }
  /// The bytes are in ordinary memory when it returns, where no fault can reach. Returns false if
  /// any request has been left out.
  bool read(std::span<Request> requests);

  /// Queues the kernel behind a launch, to do the zone jobs and write the mark, and does not wait.
  /// Empty if it cannot. If it succeeds, end_following() must follow.
  std::optional<CUresult> follow(Mark mark);
  bool has_followed() const { return staging_.batch_is_done(); }
  /// If the batch was withdrawn, its jobs stay for the next flush().
  void end_following();

  /// A sticky error that surfaced when only the shim's own work can have caused it, or success.
  CUresult fault() const { return fault_; }

 private:
  const OwnKernels* kernels() const;
  bool claim_staging();
  void release_staging() { claim_ = {}; }
  void run(std::span<Request> requests);
  template <class Visit>
  bool for_each_place(std::span<const Request> requests, Visit visit) const;
  void leave_out_freed(std::span<Request> requests) const;
  std::optional<CUresult> begin_batch(std::span<Request> requests, Mark mark);
  /// Empty if the batch is not for the kernel.
  std::optional<bool> run_kernel(std::span<Request> requests);
  bool run_copies(std::span<Request> requests);
  void collect(std::span<const Request> requests);

  const Driver& driver_;
  Recorder& recorder_;
  const Memory& memory_;
  StreamProbe& probe_;
  StagingBuffers& staging_buffers_;
  Context& context_;
  StagingBuffer& staging_;
  StreamKey stream_;
  bool may_launch_;
  StagingBuffer::Claim claim_;
  bool is_following_ = false;
  bool was_withdrawn_ = false;  ///< The last batch, by a free in another thread.
  Duration patience_{};
  Duration waited_{};
  std::optional<CUresult> earlier_work_;
  CUresult fault_ = CUDA_SUCCESS;
  std::span<ZoneJob> zones_;
};

}  // namespace cudaguard
