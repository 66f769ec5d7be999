// The host's side of the protocol with the shim's kernel. Each test plays the kernel's part.
#include "shim/device/staging_buffer.hpp"

#include <gmock/gmock.h>

#include <future>

namespace cudaguard {
namespace {

using namespace std::chrono_literals;
using Job = StagingBuffer::Job;

constexpr uint64_t kBuffer = 0x7000'0000'0000;

/// One launch of the kernel, as the driver got it.
struct Batch {
  void start() const { store_shared(slot->started, ticket); }
  void finish() const { store_shared(slot->done, ticket); }
  bool is_withdrawn() const { return load_shared(slot->ticket) != ticket; }

  StagingBuffer::Slot* slot = nullptr;
  std::vector<Job> jobs;
  uint32_t ticket = 0;
};

Batch last_batch;
CUresult launch_result = CUDA_SUCCESS;

Driver recording_driver() {
  Driver driver;
  driver.register_host.function = [](void*, size_t, unsigned) { return CUDA_SUCCESS; };
  driver.host_on_device.function = [](CUdeviceptr* address, void* bytes, unsigned) {
    *address = reinterpret_cast<CUdeviceptr>(bytes);
    return CUDA_SUCCESS;
  };
  driver.launch.function = [](CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned,
                              unsigned, unsigned, CUstream, void** parameters, void**) {
    const Job* jobs = *static_cast<Job**>(parameters[1]);
    last_batch = {*static_cast<StagingBuffer::Slot**>(parameters[0]),
                  {jobs, jobs + *static_cast<uint32_t*>(parameters[4])},
                  *static_cast<uint32_t*>(parameters[3])};
    return launch_result;
  };
  return driver;
}

class Staging : public testing::Test {
 protected:
  Staging() {
    launch_result = CUDA_SUCCESS;
    staging->pin(driver);
    all.add(staging);
  }

  CUresult begin() { return staging->begin_batch(driver, {}, CU_STREAM_LEGACY, {}); }

  Batch begin_fill() {
    staging->clear_jobs();
    staging->add_fill(kBuffer, 256, 'x');
    EXPECT_EQ(begin(), CUDA_SUCCESS);
    return last_batch;
  }

  const Driver driver = recording_driver();
  const std::shared_ptr<StagingBuffer> staging = std::make_shared<StagingBuffer>();
  StagingBuffers all;
};

TEST_F(Staging, ACopyStartsAtACellAndIsCutIntoJobs) {
  ASSERT_TRUE(staging->add_copy(kBuffer + 5, StagingBuffer::kLargestJob, staging->bytes() + 5));
  ASSERT_EQ(begin(), CUDA_SUCCESS);
  const auto to = reinterpret_cast<CUdeviceptr>(staging->bytes());
  EXPECT_THAT(last_batch.jobs,
              testing::ElementsAre(testing::FieldsAre(kBuffer, to, 4096, 0),
                                   testing::FieldsAre(kBuffer + 4096, to + 4096, 5, 0)));
}

TEST_F(Staging, AFillCoversExactlyItsBytes) {
  ASSERT_TRUE(staging->add_fill(kBuffer + 3, 10, '\xcb'));
  ASSERT_EQ(begin(), CUDA_SUCCESS);
  EXPECT_THAT(last_batch.jobs, testing::ElementsAre(testing::FieldsAre(kBuffer + 3, 0, 10, 0xcb)));
}

TEST_F(Staging, RefusesMoreJobsThanItHasRoomFor) {
  EXPECT_TRUE(staging->add_fill(kBuffer, StagingBuffer::kMostJobs * StagingBuffer::kLargestJob, 0));
  EXPECT_FALSE(staging->add_fill(kBuffer, 1, 0));
  EXPECT_FALSE(staging->add_copy(kBuffer, 1, staging->bytes()));
}

TEST_F(Staging, ABatchCountsOnlyOnceTheKernelHasFinished) {
  const Batch batch = begin_fill();
  batch.start();
  EXPECT_FALSE(staging->batch_is_done());
  batch.finish();
  EXPECT_TRUE(staging->end_batch());
}

TEST_F(Staging, AFreeWithdrawsOnlyABatchThatTouchesItsBytes) {
  const Batch batch = begin_fill();
  all.keep_off(kBuffer + 256, 64);
  all.keep_off(kBuffer - 64, 64);
  EXPECT_FALSE(batch.is_withdrawn());
  all.keep_off(kBuffer + 255, 1);
  EXPECT_TRUE(batch.is_withdrawn());
  batch.finish();
  EXPECT_FALSE(staging->end_batch());
}

TEST_F(Staging, AFreeWaitsForAKernelThatHasStarted) {
  const Batch batch = begin_fill();
  batch.start();
  const auto freeing = std::async(std::launch::async, [&] { all.keep_off(kBuffer, 1); });
  while (!batch.is_withdrawn()) std::this_thread::yield();
  EXPECT_EQ(freeing.wait_for(10ms), std::future_status::timeout);
  batch.finish();
}

TEST_F(Staging, TheKernelOfAnEndedBatchCannotPassForTheNextOne) {
  const Batch late = begin_fill();
  EXPECT_FALSE(staging->end_batch());
  EXPECT_TRUE(late.is_withdrawn());
  const Batch next = begin_fill();
  EXPECT_NE(next.slot, late.slot);
  late.finish();
  EXPECT_FALSE(staging->batch_is_done());
  next.finish();
  EXPECT_TRUE(staging->end_batch());
}

TEST_F(Staging, AStreamThatNeverGetsOnUsesUpTheSlots) {
  const Batch first = begin_fill();
  for (int batches = 0; batches < 1000; ++batches) {
    staging->end_batch();
    if (begin() != CUDA_SUCCESS) break;
  }
  EXPECT_EQ(begin(), CUDA_ERROR_NOT_READY);
  first.finish();
  EXPECT_EQ(begin(), CUDA_SUCCESS);
}

TEST_F(Staging, ARefusedLaunchGivesItsSlotBack) {
  launch_result = CUDA_ERROR_NOT_PERMITTED;
  EXPECT_EQ(begin(), CUDA_ERROR_NOT_PERMITTED);
  const StagingBuffer::Slot* slot = last_batch.slot;
  launch_result = CUDA_SUCCESS;
  EXPECT_EQ(begin_fill().slot, slot);
}

TEST_F(Staging, MemoryThatAStuckKernelMayStillWriteIsNotUsedAgain) {
  const char* bytes = staging->bytes();
  begin_fill().start();
  EXPECT_FALSE(staging->end_batch());
  EXPECT_FALSE(staging->is_pinned());
  ASSERT_EQ(staging->pin(driver), CUDA_SUCCESS);
  EXPECT_NE(staging->bytes(), bytes);
}

TEST_F(Staging, OneThreadAtATimeHasTheClaim) {
  const auto claim_elsewhere = [&] {
    return std::async(std::launch::async, [&] { return staging->claim(1ms).owns_lock(); }).get();
  };
  {
    const StagingBuffer::Claim claim = staging->claim(0ms);
    EXPECT_FALSE(claim_elsewhere());
  }
  EXPECT_TRUE(claim_elsewhere());
}

}  // namespace
}  // namespace cudaguard
