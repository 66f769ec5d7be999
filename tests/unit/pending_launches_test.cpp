#include "shim/device/pending_launches.hpp"

#include <gmock/gmock.h>

#include <future>
#include "tests/unit/scratch.hpp"

namespace cudaguard {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class PendingLaunchesTest : public testing::Test {
 protected:
  PendingLaunchesTest() {
    Driver driver;
    driver.register_host.function = [](void*, size_t, unsigned) { return CUDA_SUCCESS; };
    driver.host_on_device.function = [](CUdeviceptr* address, void* bytes, unsigned) {
      *address = reinterpret_cast<CUdeviceptr>(bytes);
      return CUDA_SUCCESS;
    };
    board->grow(driver);
  }

  PendingLaunches::Ticket enter(log::Sequence sequence) {
    auto launch = std::make_shared<SharedLaunch>();
    launch->operation.record.sequence = sequence;
    launch->is_attended = false;
    return pending_launches.add(stream, launch);
  }

  Mark launch(log::Sequence sequence, MarkKind kind = MarkKind::kKernel) {
    const PendingLaunches::Ticket ticket = enter(sequence);
    const std::optional<Mark> mark = pending_launches.submitted(ticket, kind != MarkKind::kNone);
    if (mark) pending_launches.marked(ticket, kind);
    return mark.value_or(Mark{});
  }

  static void write(Mark mark) { *reinterpret_cast<uint32_t*>(mark.address) = mark.value; }

  std::vector<log::Sequence> suspects() {
    std::vector<log::Sequence> found;
    for (const PendingLaunch& launch : pending_launches.suspects().launches)
      found.push_back(launch.operation.record.sequence);
    return found;
  }

  ScratchLog log;
  std::shared_ptr<MarkBoard> board = std::make_shared<MarkBoard>();
  PendingLaunches pending_launches{log.writer, board};
  StreamKey stream = StreamKey::of(CU_STREAM_LEGACY);
};

TEST_F(PendingLaunchesTest, AnAnswerSaysNothingOfLaterLaunches) {
  launch(1, MarkKind::kNone);
  enter(2);
  const Moment asked = pending_launches.now();
  launch(3, MarkKind::kNone);
  pending_launches.drained(stream, asked);
  EXPECT_THAT(suspects(), ElementsAre(2, 3));
}

TEST_F(PendingLaunchesTest, ADestroyedStreamsLaunchesStayCandidatesUntilAContextSync) {
  for (log::Sequence sequence = 0; sequence <= StreamQueue::kMostEntries; ++sequence)
    launch(sequence, MarkKind::kNone);
  pending_launches.stream_destroyed(stream);
  EXPECT_THAT(pending_launches.unmarked_streams(), IsEmpty());
  EXPECT_EQ(suspects().size(), StreamQueue::kMostEntries);
  EXPECT_TRUE(pending_launches.suspects().more);
  pending_launches.all_drained(pending_launches.now());
  EXPECT_THAT(suspects(), IsEmpty());
}

TEST_F(PendingLaunchesTest, OnlyTheLaunchAheadOfTheFirstUnwrittenMarkIsRunning) {
  const Mark first = launch(1);
  launch(2);
  launch(3);
  EXPECT_THAT(suspects(), ElementsAre(1));
  write(first);
  EXPECT_THAT(suspects(), ElementsAre(2));
}

TEST_F(PendingLaunchesTest, ALaterMarkStandsForLaunchesWithoutOne) {
  launch(1, MarkKind::kNone);
  const Mark second = launch(2);
  launch(3);
  EXPECT_THAT(suspects(), ElementsAre(1, 2));
  write(second);
  EXPECT_THAT(suspects(), ElementsAre(3));
}

TEST_F(PendingLaunchesTest, TheLegacyStreamOrdersTwoBlockingStreams) {
  const StreamKey other{reinterpret_cast<CUstream>(0x200)};
  stream = {reinterpret_cast<CUstream>(0x100)};
  for (const StreamKey one : {stream, other}) pending_launches.stream_created(one, true);
  const Stamp first = enter(1).stamp;
  EXPECT_FALSE(pending_launches.precedence_of(other).covers(first));
  pending_launches.legacy_stream_used();
  EXPECT_TRUE(pending_launches.precedence_of(other).covers(first));
  EXPECT_FALSE(pending_launches.precedence_of(other).covers(enter(2).stamp));
}

TEST_F(PendingLaunchesTest, LaunchesOfTwoThreadsThatOverlapMayBeInEitherOrder) {
  const PendingLaunches::Ticket one = enter(1);
  const PendingLaunches::Ticket other = enter(2);
  for (const PendingLaunches::Ticket ticket : {one, other}) {
    pending_launches.submitted(ticket, true);
    pending_launches.marked(ticket, MarkKind::kKernel);
  }
  launch(3);
  EXPECT_THAT(suspects(), ElementsAre(1, 2));
}

TEST_F(PendingLaunchesTest, AMarkThatALowerOneMayHaveOverwrittenClearsNoLaterLaunch) {
  const PendingLaunches::Ticket one = enter(1);
  const Mark lower = pending_launches.submitted(one, true).value_or(Mark{});
  write(launch(2));
  write(lower);
  pending_launches.marked(one, MarkKind::kKernel);
  launch(3);
  EXPECT_THAT(suspects(), testing::Contains(3));
}

TEST_F(PendingLaunchesTest, AThreadQueuesItsMarkOnlyAfterAnotherThreadsLowerOne) {
  const PendingLaunches::Ticket one = enter(1);
  pending_launches.submitted(one, true);
  auto second = std::async(std::launch::async, [&] { return launch(2); });
  EXPECT_EQ(second.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
  pending_launches.marked(one, MarkKind::kKernel);
  const Mark higher = second.get();
  launch(3);
  launch(4);
  write(higher);
  EXPECT_THAT(suspects(), ElementsAre(3));
}

TEST_F(PendingLaunchesTest, AThreadThatIsHeldUpBeforeItsLaunchKeepsNoOtherLaunchASuspect) {
  const PendingLaunches::Ticket late = enter(1);
  launch(2);
  const Mark third = launch(3);
  launch(4);
  launch(5);
  pending_launches.submitted(late, true);
  pending_launches.marked(late, MarkKind::kKernel);
  write(third);
  EXPECT_THAT(suspects(), ElementsAre(1, 4));
}

TEST_F(PendingLaunchesTest, WrittenMarksAreTrustedOnlyIfOneStaysUnwritten) {
  write(launch(1, MarkKind::kWrite));
  const Mark second = launch(2, MarkKind::kWrite);
  EXPECT_THAT(suspects(), ElementsAre(2));
  write(second);
  EXPECT_THAT(suspects(), ElementsAre(1, 2));
  EXPECT_TRUE(pending_launches.suspects().marks_in_doubt);
  pending_launches.drained(stream, pending_launches.now());
  EXPECT_THAT(suspects(), IsEmpty());
}

TEST_F(PendingLaunchesTest, MarksAreGivenUpIfAStreamDrainsWithoutWritingOne) {
  launch(1, MarkKind::kWrite);
  pending_launches.drained(stream, pending_launches.now());
  launch(2, MarkKind::kWrite);
  launch(3, MarkKind::kWrite);
  EXPECT_THAT(suspects(), ElementsAre(2, 3));
}

}  // namespace
}  // namespace cudaguard
