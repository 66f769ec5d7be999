#include "shim/device/pending_launches.hpp"

#include <gmock/gmock.h>

#include "tests/unit/scratch.hpp"

namespace cudaguard {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class FlightsTest : public testing::Test {
 protected:
  FlightsTest() {
    Driver driver;
    driver.register_host.function = [](void*, size_t, unsigned) { return CUDA_SUCCESS; };
    driver.host_on_device.function = [](CUdeviceptr* address, void* bytes, unsigned) {
      *address = reinterpret_cast<CUdeviceptr>(bytes);
      return CUDA_SUCCESS;
    };
    board->grow(driver);
  }

  Flights::Ticket enter(log::Sequence sequence) {
    auto flight = std::make_shared<SharedFlight>();
    flight->operation.record.sequence = sequence;
    flight->is_attended = false;
    return flights.add(stream, flight);
  }

  Mark launch(log::Sequence sequence, MarkKind kind = MarkKind::kKernel) {
    const Flights::Ticket ticket = enter(sequence);
    const std::optional<Mark> mark = flights.submitted(ticket, kind != MarkKind::kNone);
    if (mark) flights.marked(ticket, kind);
    return mark.value_or(Mark{});
  }

  static void write(Mark mark) { *reinterpret_cast<uint32_t*>(mark.address) = mark.value; }

  std::vector<log::Sequence> suspects() {
    std::vector<log::Sequence> found;
    for (const Flight& flight : flights.suspects().flights)
      found.push_back(flight.operation.record.sequence);
    return found;
  }

  ScratchLog log;
  std::shared_ptr<MarkBoard> board = std::make_shared<MarkBoard>();
  Flights flights{log.writer, board};
  StreamKey stream = StreamKey::of(CU_STREAM_LEGACY);
};

TEST_F(FlightsTest, AnAnswerSaysNothingOfLaterLaunches) {
  launch(1, MarkKind::kNone);
  enter(2);
  const Moment asked = flights.now();
  launch(3, MarkKind::kNone);
  flights.drained(stream, asked);
  EXPECT_THAT(suspects(), ElementsAre(2, 3));
}

TEST_F(FlightsTest, ADestroyedStreamsLaunchesStayCandidatesUntilAContextSync) {
  for (log::Sequence sequence = 0; sequence <= Lane::kMostEntries; ++sequence)
    launch(sequence, MarkKind::kNone);
  flights.stream_destroyed(stream);
  EXPECT_THAT(flights.unmarked_streams(), IsEmpty());
  EXPECT_EQ(suspects().size(), Lane::kMostEntries);
  EXPECT_TRUE(flights.suspects().more);
  flights.all_drained(flights.now());
  EXPECT_THAT(suspects(), IsEmpty());
}

TEST_F(FlightsTest, OnlyTheLaunchAheadOfTheFirstUnwrittenMarkIsRunning) {
  const Mark first = launch(1);
  launch(2);
  launch(3);
  EXPECT_THAT(suspects(), ElementsAre(1));
  write(first);
  EXPECT_THAT(suspects(), ElementsAre(2));
}

TEST_F(FlightsTest, ALaterMarkStandsForLaunchesWithoutOne) {
  launch(1, MarkKind::kNone);
  const Mark second = launch(2);
  launch(3);
  EXPECT_THAT(suspects(), ElementsAre(1, 2));
  write(second);
  EXPECT_THAT(suspects(), ElementsAre(3));
}

TEST_F(FlightsTest, TheLegacyStreamOrdersTwoBlockingStreams) {
  const StreamKey other{reinterpret_cast<CUstream>(0x200)};
  stream = {reinterpret_cast<CUstream>(0x100)};
  for (const StreamKey one : {stream, other}) flights.stream_created(one, true);
  const Stamp first = enter(1).stamp;
  EXPECT_FALSE(flights.precedence_of(other).covers(first));
  flights.legacy_stream_used();
  EXPECT_TRUE(flights.precedence_of(other).covers(first));
  EXPECT_FALSE(flights.precedence_of(other).covers(enter(2).stamp));
}

TEST_F(FlightsTest, LaunchesOfTwoThreadsThatOverlapMayBeInEitherOrder) {
  const Flights::Ticket one = enter(1);
  const Flights::Ticket other = enter(2);
  for (const Flights::Ticket ticket : {one, other}) {
    flights.submitted(ticket, true);
    flights.marked(ticket, MarkKind::kKernel);
  }
  launch(3);
  EXPECT_THAT(suspects(), ElementsAre(1, 2));
}

TEST_F(FlightsTest, AMarkThatALowerOneMayHaveOverwrittenClearsNoLaterLaunch) {
  const Flights::Ticket one = enter(1);
  const Mark lower = flights.submitted(one, true).value_or(Mark{});
  write(launch(2));
  write(lower);
  flights.marked(one, MarkKind::kKernel);
  launch(3);
  EXPECT_THAT(suspects(), testing::Contains(3));
}

TEST_F(FlightsTest, WrittenMarksAreTrustedOnlyIfOneStaysUnwritten) {
  write(launch(1, MarkKind::kWrite));
  const Mark second = launch(2, MarkKind::kWrite);
  EXPECT_THAT(suspects(), ElementsAre(2));
  write(second);
  EXPECT_THAT(suspects(), ElementsAre(1, 2));
  EXPECT_TRUE(flights.suspects().marks_in_doubt);
  flights.drained(stream, flights.now());
  EXPECT_THAT(suspects(), IsEmpty());
}

TEST_F(FlightsTest, MarksAreGivenUpIfAStreamDrainsWithoutWritingOne) {
  launch(1, MarkKind::kWrite);
  flights.drained(stream, flights.now());
  launch(2, MarkKind::kWrite);
  launch(3, MarkKind::kWrite);
  EXPECT_THAT(suspects(), ElementsAre(2, 3));
}

}  // namespace
}  // namespace cudaguard
