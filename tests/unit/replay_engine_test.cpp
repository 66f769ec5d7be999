// The replay's engine: what it tells its checkers, and what it knows of memory.
#include "tests/unit/replay_fixture.hpp"

namespace cudaguard::replay {
namespace {

using testing::ElementsAre;

std::vector<std::string> heard;

/// Notes each event. It refuses and reports each global access that finds no object.
class Listener : public Checker {
 public:
  explicit Listener(Violations& violations) : violations_(violations) {}

  void on_block_start() override { heard.emplace_back("block"); }
  Mask on_access(const Access& access) override {
    heard.emplace_back(access.enclosing ? "enclosed access" : "access");
    Mask refused = 0;
    for_each_lane(access.step.lanes, [&](int lane) {
      if (access.target(lane)) return;
      violations_.add(
          {.writes = access.writes(), .size = access.size, .address = access.addresses[lane]},
          access.step, lane);
      refused |= Mask{1} << lane;
    });
    return refused;
  }
  void on_unseen_writes(const UnseenWrites& /*writes*/) override { heard.emplace_back("unseen"); }
  void on_barrier(const Barrier& barrier) override {
    heard.push_back("barrier " + std::to_string(barrier.number));
  }
  void on_call(const Call& /*call*/) override { heard.emplace_back("call"); }
  void on_assertion(const FailedAssertion& /*failed*/) override { heard.emplace_back("assertion"); }
  void on_trap(const Step& /*step*/) override { heard.emplace_back("trap"); }

 private:
  Violations& violations_;
};

std::unique_ptr<Checker> make_listener(const CheckerContext& context) {
  return std::make_unique<Listener>(context.violations);
}

class EngineTest : public ReplayFixture {
 protected:
  static constexpr OnChip kInShared{Space::kShared, 0, 8};
  static constexpr OnChip kInLocal{Space::kLocal, 0, 8};

  EngineTest() {
    heard.clear();
    checkers = {make_listener};
    scene.buffers = Layer({{.address = kFirst, .size = 128, .bytes = "abcdefgh"},
                           {.address = kSecond, .size = 8, .bytes = "ijklmnop"}});
  }

  std::optional<uint64_t> byte_at(uint64_t address) {
    return engine->memory().global.load(*scene.live_at(address), address, 1, false);
  }
};

TEST_F(EngineTest, EveryCheckerHearsEveryEvent) {
  checkers = {make_listener, make_listener};
  run([&] {
    send(elements(kFirst, kFirst, kAllLanes));
    engine->barrier({.step = kLaneZero, .number = 3});
    engine->call({kLaneZero});
    engine->unseen_writes({.step = kLaneZero, .shared = true});
    engine->assertion({kLaneZero});
    engine->trap(kLaneZero);
  });
  std::vector<std::string> twice;
  for (const char* event :
       {"block", "enclosed access", "barrier 3", "call", "unseen", "assertion", "trap"})
    twice.insert(twice.end(), 2, event);
  EXPECT_EQ(heard, twice);
}

TEST_F(EngineTest, AnAccessIsEnclosedOnlyIfAllItsLanesAreAlignedAndInsideTheirOwnObject) {
  run([&] {
    const auto is_enclosed = [&](const Access& access) {
      send(access);
      return heard.back() == "enclosed access";
    };
    EXPECT_TRUE(is_enclosed(elements(kFirst, kFirst, kAllLanes)));
    EXPECT_FALSE(is_enclosed(elements(kFirst, kFirst + 4, kAllLanes)));
    EXPECT_TRUE(is_enclosed(elements(kFirst, kFirst + 4, kAllLanes >> 1)));
    EXPECT_FALSE(is_enclosed(elements(kFirst, kFirst - 4, kAllLanes)));
    EXPECT_TRUE(is_enclosed(elements(kFirst, kFirst - 4, kAllLanes << 1)));
    EXPECT_FALSE(is_enclosed(elements(kFirst, kFirst + 2)));
    EXPECT_FALSE(is_enclosed(elements(kSecond, kFirst)));
    EXPECT_FALSE(is_enclosed(elements(kSecond, kSecond, 1, 16)));
    const Access of_two_pointers = elements(kFirst, kFirst, kAllLanes);
    tags[20] = kUntagged;
    EXPECT_FALSE(is_enclosed(of_two_pointers));
  });
}

TEST_F(EngineTest, AViolationGetsItsPlaceAndTheFirstThatMeetsTheGoalIsTheLast) {
  const auto overrun = [&] {
    Access access = elements(kSecond, kSecond, 0b1111);
    access.step.warp = 1;
    EXPECT_EQ(send(access), 0b0011);
    EXPECT_TRUE(engine->has_met_goal());
  };
  const BlockResult result = run(overrun, 2);
  ASSERT_EQ(result.violations.size(), 1);
  EXPECT_EQ(result.violations[0].site, kLaneZero.site);
  EXPECT_EQ(result.violations[0].block, (Dim3{2, 0, 0}));
  EXPECT_EQ(result.violations[0].thread, (Dim3{34, 0, 0}));
  EXPECT_THAT(run([] {}).violations, testing::IsEmpty());
}

TEST_F(EngineTest, ADefectThatMissesTheGoalIsKeptOnce) {
  goal = {.kind = Goal::kDamage, .damaged_byte = kSecond + 21};
  const BlockResult result = run([&] {
    send(elements(kSecond, kSecond, kAllLanes));
    EXPECT_FALSE(engine->has_met_goal());
    send(elements(kSecond, kSecond, kAllLanes), Access::kWrite);
  });
  std::vector<uint32_t> threads;
  for (const Violation& violation : result.violations) threads.push_back(violation.thread.x);
  EXPECT_THAT(threads, ElementsAre(2, 2, 5));
  EXPECT_TRUE(result.met_goal);
}

TEST_F(EngineTest, AFootprintGrowsOverAllBlocks) {
  const Violation defect{.address = kFarAway};
  goal = {.kind = Goal::kFootprint, .defect = &defect};
  for (const uint64_t block : {0, 1})
    EXPECT_FALSE(run([&] { send(elements(0, kFarAway + 100 * block, 0b11)); }, block).met_goal);
  EXPECT_EQ(engine->footprint().bytes_in(kFarAway, kFarAway + 1000), 16);
}

TEST_F(EngineTest, AStrayWriteMakesItsVictimUnknownUntilTheNextBlock) {
  checkers = {make_bounds_checker};
  run([&] {
    send(elements(kFirst, kSecond));
    EXPECT_EQ(byte_at(kSecond), 'i');
    send(elements(kFirst, kSecond), Access::kWrite);
    EXPECT_EQ(byte_at(kSecond), std::nullopt);
    EXPECT_EQ(byte_at(kFirst), 'a');
  });
  run([&] { EXPECT_EQ(byte_at(kSecond), 'i'); });
}

TEST_F(EngineTest, AWriteToAnUnknownAddressSpoilsOnlyWhatItCanReach) {
  run([&] {
    Memory& memory = engine->memory();
    for (const OnChip& place : {kInShared, kInLocal}) memory.set_known(place, 4, true);
    engine->access_unknown_address(kLaneZero, Access::kRead, std::nullopt, kNoTags);
    EXPECT_TRUE(engine->gaps.unknown_data);

    tags.fill(engine->pointers().tag_of(kFirst));
    engine->access_unknown_address(kLaneZero, Access::kWrite, std::nullopt, tags);
    EXPECT_EQ(byte_at(kFirst), std::nullopt);
    EXPECT_EQ(byte_at(kSecond), 'i');
    EXPECT_TRUE(memory.is_known(kInShared, 4) && memory.is_known(kInLocal, 4));

    engine->access_unknown_address(kLaneZero, Access::kWrite, std::nullopt, kNoTags);
    EXPECT_EQ(byte_at(kSecond), std::nullopt);
    EXPECT_FALSE(memory.is_known(kInShared, 4) || memory.is_known(kInLocal, 4));
  });
}

TEST_F(EngineTest, LocalMemoryIsEachThreadsOwnAndACopyTakesItsLineageAlong) {
  run([&] {
    Memory& memory = engine->memory();
    memory.set_known(kInLocal, 4, true);
    memory.set_lineage(kInLocal, {{kFirst, 4}, true});
    memory.copy_local(0, 8, 128, 8);
    EXPECT_TRUE(memory.is_known({Space::kLocal, 0, 128}, 4));
    EXPECT_FALSE(memory.is_known({Space::kLocal, 0, 128}, 8));
    EXPECT_FALSE(memory.is_known({Space::kLocal, 1, 128}, 4));
    EXPECT_EQ(memory.lineage({Space::kLocal, 0, 128}).origin().value().address, kFirst);
    EXPECT_TRUE(memory.lineage({Space::kLocal, 1, 128}).is_none());
  });
}

TEST_F(EngineTest, WaitingAndLatenessAreGaps) {
  run([&] {
    EXPECT_TRUE(engine->keep_running(false) && engine->gaps.are_none());
    EXPECT_FALSE(engine->keep_running(true));
    EXPECT_TRUE(engine->gaps.unknown_data);
  });
  engine.reset();
  deadline = Deadline::min();
  run([&] { EXPECT_FALSE(engine->keep_running(false)); });
  EXPECT_TRUE(engine->gaps.out_of_time);
}

TEST(Pointers, KeepTheirObjectThroughOffsetsUntilTheTagsRunOut) {
  constexpr uint64_t kStep = 1U << 20;
  std::vector<Object> objects;
  for (uint64_t i = 1; i <= 128; ++i) objects.push_back({i * kStep, 16});
  const Scene scene{.buffers = Layer(objects)};
  Pointers pointers(scene);
  const Tag start = pointers.tag_of(kStep);
  const Tag end = pointers.tag_of(kStep + 16);
  EXPECT_TRUE(was_to_start(start) && !was_to_start(end));
  EXPECT_EQ(pointers.tag_of(kStep + 17), kUntagged);
  EXPECT_EQ(pointers.object_of(tag_of_sum(end, kUntagged)), scene.live_at(kStep));
  EXPECT_EQ(tag_of_difference(end, start), kUntagged);
  EXPECT_EQ(tag_of_difference(pointers.tag_of(2 * kStep), start), kMixed);
  for (uint64_t i = 1; i < 128; ++i)
    EXPECT_EQ(pointers.object_of(pointers.tag_of(i * kStep + 1)), scene.live_at(i * kStep));
  EXPECT_EQ(pointers.tag_of(128 * kStep), kMixed);
}

TEST(Lineage, HasAnOriginOnlyIfItIsOneOriginalElement) {
  const Lineage one({100, 4}, true);
  const Lineage other({104, 4}, true);
  EXPECT_TRUE(Lineage().joined_with(one).joined_with(one).joined_with({}).origin());
  EXPECT_FALSE(one.joined_with(other).origin());
  EXPECT_FALSE(one.joined_with(other).joined_with(one).origin());
  EXPECT_FALSE(Lineage({100, 4}, false).origin());
}

TEST_F(EngineTest, WhatARangeWritesBecomesUnknown) {
  run([&] {
    EXPECT_TRUE(engine->access_range(kLaneZero, Access::kRead, Space::kGlobal, kFirst, 8, 1));
    EXPECT_TRUE(engine->access_range(kLaneZero, Access::kWrite, Space::kGlobal, kFirst + 2, 3, 2));
    EXPECT_EQ(byte_at(kFirst + 1), 'b');
    EXPECT_FALSE(byte_at(kFirst + 2));
    EXPECT_FALSE(byte_at(kFirst + 4));
    EXPECT_EQ(byte_at(kFirst + 5), 'f');
  });
}

}  // namespace
}  // namespace cudaguard::replay
