// The launch state machine, on a driver whose one stream does what the test says.
#include "shim/guard/launch_guard.hpp"

#include <gmock/gmock.h>

#include <list>

#include "tests/unit/scratch.hpp"

namespace cudaguard {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

struct FakeStream {
  CUresult state = CUDA_SUCCESS;
  bool is_capturing = false;
  int queries = 0;
  std::vector<std::pair<uint32_t*, uint32_t>> queued_marks;
} stream;

/// It cannot load the shim's kernels. A kernel's handle is its name, and it has no parameters.
Driver fake_driver() {
  Driver driver;
  driver.current_device.function = [](CUdevice* device) {
    *device = 0;
    return CUDA_SUCCESS;
  };
  driver.function_name.function = [](const char** name, void* handle) {
    *name = static_cast<const char*>(handle);
    return CUDA_SUCCESS;
  };
  driver.function_parameter.function = [](void*, size_t, size_t*, size_t*) {
    return CUDA_ERROR_INVALID_VALUE;
  };
  driver.query_stream.function = [](CUstream) {
    ++stream.queries;
    return stream.state;
  };
  driver.is_capturing.function = [](CUstream, CUstreamCaptureStatus* status) {
    *status = stream.is_capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
  };
  driver.register_host.function = [](void*, size_t, unsigned) { return CUDA_SUCCESS; };
  driver.host_on_device.function = [](CUdeviceptr* address, void* bytes, unsigned) {
    *address = reinterpret_cast<CUdeviceptr>(bytes);
    return CUDA_SUCCESS;
  };
  driver.write_value.function = [](CUstream, CUdeviceptr address, cuuint32_t value, unsigned) {
    stream.queued_marks.emplace_back(reinterpret_cast<uint32_t*>(address), value);
    return CUDA_SUCCESS;
  };
  return driver;
}

class LaunchStates : public testing::Test {
 protected:
  /// As in the shim, the services are never destroyed, since an exit handler refers to them.
  void start(const std::string& options) {
    static auto& all = *new std::list<Services>;
    stream = {};
    services = &all.emplace_back(parse_options("own_kernel=off:" + options).options, fake_driver(),
                                 scratch_path(), 1);
    services->recorder.writer().begin_tally(&tally);
    context = services->contexts.of(handle);
  }

  void TearDown() override {
    context->pending_launches.all_drained(context->pending_launches.now());
    services->recorder.writer().file().remove();
  }

  /// `state` is the stream's once the driver has answered the call with `result`.
  CUresult launch(const char* kernel, CUresult state, CUresult result = CUDA_SUCCESS) {
    const After after = guard_launch(*services, {"cuLaunchKernel", handle},
                                     {const_cast<char*>(kernel), CU_STREAM_LEGACY});
    stream.state = state;
    return after(result);
  }

  /// The numbers of the launches that the one incident blames.
  std::vector<uint64_t> blamed() const {
    const report::ProcessLog log = report::read_log(services->recorder.writer().file().path());
    EXPECT_EQ(log.incidents.size(), 1);
    std::vector<uint64_t> numbers;
    for (const log::Operation& one : log.incidents.at(0).subjects)
      numbers.push_back(one.record.index);
    return numbers;
  }

  bool is_pending() const { return !context->pending_launches.is_empty(); }

  log::TallyRecord& tally = *new log::TallyRecord{};  ///< It lives as long as the services.
  CUcontext handle = reinterpret_cast<CUcontext>(&tally);
  Services* services = nullptr;
  std::shared_ptr<Context> context;
};

TEST_F(LaunchStates, OneThatFinishesIsCheckedInFull) {
  start("");
  EXPECT_EQ(launch("quick", CUDA_SUCCESS), CUDA_SUCCESS);
  EXPECT_FALSE(is_pending());
  EXPECT_EQ(std::pair(tally.launches, tally.checked_in_full), std::pair(1UL, 1UL));
}

TEST_F(LaunchStates, OneThatIsRefusedIsNoSuspectAndNoFinding) {
  start("");
  EXPECT_EQ(launch("bad", CUDA_SUCCESS, CUDA_ERROR_INVALID_VALUE), CUDA_ERROR_INVALID_VALUE);
  EXPECT_FALSE(is_pending());
  EXPECT_EQ(tally[log::Gap::kRefused], 1);
  EXPECT_EQ(tally.checked_in_full, 0);
  EXPECT_EQ(services->incidents.findings(), 0);
}

TEST_F(LaunchStates, OneThatFaultsReturnsTheErrorItselfAndIsBlamedAlone) {
  start("");
  launch("good", CUDA_SUCCESS);
  EXPECT_EQ(launch("bad", CUDA_ERROR_ILLEGAL_ADDRESS), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_TRUE(context->dead);
  EXPECT_THAT(blamed(), ElementsAre(2));
}

TEST_F(LaunchStates, OneThatOutlastsTheWaitIsLeftRunningUntilItsMarkIsWritten) {
  start("wait_ms=5");
  EXPECT_EQ(launch("slow", CUDA_ERROR_NOT_READY), CUDA_SUCCESS);
  EXPECT_TRUE(is_pending());
  EXPECT_EQ(tally[log::Gap::kNotWaitedFor], 1);
  ASSERT_EQ(stream.queued_marks.size(), 1);
  *stream.queued_marks[0].first = stream.queued_marks[0].second;
  EXPECT_FALSE(is_pending());
}

TEST_F(LaunchStates, ALateFaultIsBlamedOnTheLaunchThatWasLeftRunning) {
  start("wait_ms=5");
  launch("slow", CUDA_ERROR_NOT_READY);
  stream.state = CUDA_ERROR_ILLEGAL_ADDRESS;
  launch("innocent", CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_THAT(blamed(), ElementsAre(1));
}

TEST_F(LaunchStates, AVictimThatOnlyTheCallTellsOfTheFaultIsNotBlamed) {
  start("mode=async");
  launch("bad", CUDA_ERROR_NOT_READY);
  launch("innocent", CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_THAT(blamed(), ElementsAre(1));
}

TEST_F(LaunchStates, AsyncNeverAsksTheStream) {
  start("mode=async");
  launch("first", CUDA_ERROR_NOT_READY);
  launch("second", CUDA_ERROR_NOT_READY);
  EXPECT_EQ(stream.queries, 0);
  EXPECT_EQ(stream.queued_marks.size(), 2);
  EXPECT_EQ(tally[log::Gap::kAsync], 2);
}

TEST_F(LaunchStates, ACollectiveIsNeverWaitedFor) {
  start("");
  launch("ncclDevKernel_AllReduce", CUDA_ERROR_NOT_READY);
  EXPECT_EQ(stream.queries, 0);
  EXPECT_TRUE(is_pending());
}

TEST_F(LaunchStates, ACapturedLaunchDoesNotCount) {
  start("");
  services->probe.capture_began();
  stream.is_capturing = true;
  EXPECT_EQ(launch("captured", CUDA_SUCCESS), CUDA_SUCCESS);
  EXPECT_EQ(tally.launches, 0);
  EXPECT_EQ(stream.queries, 0);
}

struct Number : LaunchNotes {
  explicit Number(int its) : value(its) {}
  int value;
};
struct Other : LaunchNotes {};

TEST_F(LaunchStates, EachCheckFindsItsOwnNotesAndTheFirstGapCounts) {
  start("");
  const CallSite site;
  PendingLaunch pending;
  CheckedLaunch checked(services->device, site, *context, {}, pending);
  checked.keep<Number>(7);
  EXPECT_EQ(checked.kept<Other>(), nullptr);
  checked.keep<Other>();
  EXPECT_EQ(checked.kept<Number>()->value, 7);
  for (const log::Gap gap : {log::Gap::kNoRedzone, log::Gap::kNoValues, log::Gap::kTooManyBuffers})
    checked.miss(gap);
  EXPECT_EQ(checked.gap(), log::Gap::kNoValues);
}

}  // namespace
}  // namespace cudaguard
