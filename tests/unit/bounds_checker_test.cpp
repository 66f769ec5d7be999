// The replay's checker of bounds and alignment.
#include "tests/unit/replay_fixture.hpp"

namespace cudaguard::replay {
namespace {

class BoundsTest : public ReplayFixture {
 protected:
  BoundsTest() {
    checkers = {make_bounds_checker};
    scene.buffers = Layer({{kFirst, 100}, {kSecond, 100}});
  }

  /// Of one lane's access of 4 bytes, in a block of its own.
  std::optional<Violation> judge(uint64_t pointer, uint64_t address, Space space = Space::kGlobal,
                                 Access::Kind kind = Access::kRead) {
    Mask allowed = 0;
    const BlockResult result = run([&] {
      Access access = elements(pointer, address);
      access.frame = frame;
      access.passes_argument = passes_argument;
      allowed = send(access, kind, space);
    });
    EXPECT_EQ(allowed, result.violations.empty() ? 1 : 0);
    return result.violations.empty() ? std::nullopt : std::optional(result.violations[0]);
  }

  StackFrame frame;
  bool passes_argument = false;
};

TEST_F(BoundsTest, OnlyTheLanesBehindTheEndAreRefused) {
  const BlockResult result = run([&] {
    PerLane<Lineage> lineages;
    lineages[25] = {{kSecond, 8}, true};
    Access access = elements(kFirst, kFirst, kAllLanes);
    access.lineages = &lineages;
    EXPECT_EQ(send(access, Access::kAtomic), (1U << 25) - 1);
  });
  const Violation& violation = result.violations.at(0);
  EXPECT_EQ(violation.kind, Violation::kOutOfBounds);
  EXPECT_TRUE(violation.writes);
  EXPECT_EQ(violation.thread.x, 25);
  EXPECT_EQ(violation.offset(), 100);
  EXPECT_EQ(violation.origin.value().address, kSecond);
}

TEST_F(BoundsTest, AnAddressBelongsToItsPointersObjectWhereverItLands) {
  EXPECT_EQ(judge(kFirst, kSecond).value().object, scene.live_at(kFirst));
  EXPECT_EQ(judge(kFirst, kFarAway).value().object, scene.live_at(kFirst));
  EXPECT_EQ(judge(kSecond, kSecond - 4).value().offset(), -4);
  EXPECT_FALSE(judge(0, kSecond));
}

TEST_F(BoundsTest, APointerMayHaveBeenMeantForAnotherObject) {
  scene.buffers = Layer({{kFirst, 1024}, {kSecond, 100}});
  EXPECT_FALSE(judge(kSecond, kSecond - 4)) << "It is also the end of the first.";
  EXPECT_FALSE(judge(kFirst + 8, kSecond)) << "It may have been moved there on purpose.";
  EXPECT_TRUE(judge(kSecond + 8, kSecond + 100));
  EXPECT_FALSE(judge(kSecond + 8, kSecond + 1000)) << "An unlisted buffer may lie there.";
  scene.may_be_in_unlisted = [](uint64_t /*address*/) { return false; };
  EXPECT_TRUE(judge(kSecond + 8, kSecond + 1000));
}

TEST_F(BoundsTest, FreedUnreachableAndUnmappedMemory) {
  scene.buffers = Layer({{kFirst, 100, Object::kOutOfReach}});
  scene.freed = {{kSecond, 100, Object::kFreed}};
  EXPECT_EQ(judge(kFirst, kFirst).value().kind, Violation::kOutOfReach);
  EXPECT_EQ(judge(kSecond, kSecond).value().kind, Violation::kFreed);
  EXPECT_EQ(judge(0, kFarAway).value().kind, Violation::kUnmapped);
  scene.reads_pageable_memory = true;
  EXPECT_FALSE(judge(0, kFarAway));
  EXPECT_EQ(judge(0, 16).value().kind, Violation::kUnmapped);
}

TEST_F(BoundsTest, AFaultBehindAdjoiningPiecesIsLaidAtTheLast) {
  goal = {Goal::kFault};
  scene.buffers = Layer({{.address = kFirst, .size = 1024, .is_whole = false},
                         {.address = kSecond, .size = 1024, .is_whole = false}});
  EXPECT_FALSE(judge(kFirst, kSecond));
  EXPECT_EQ(judge(kFirst, kFarAway).value().object, scene.live_at(kSecond));
}

TEST_F(BoundsTest, AMisalignedAccessKeepsItsObject) {
  for (const uint64_t offset : {2, 102}) {
    const Violation violation = judge(kFirst, kFirst + offset).value();
    EXPECT_EQ(violation.kind, Violation::kMisaligned);
    EXPECT_EQ(violation.object, scene.live_at(kFirst));
  }
}

TEST_F(BoundsTest, ARangeHasAnySizeAndAnAlignmentOfItsOwn) {
  const auto violations = [&](uint64_t offset, uint32_t bytes) {
    return run([&] {
             engine->access_range(kLaneZero, Access::kRead, Space::kGlobal, kFirst + offset, bytes,
                                  16, engine->pointers().tag_of(kFirst), {{kSecond, 4}, true});
           })
        .violations;
  };
  EXPECT_TRUE(violations(16, 80).empty());
  EXPECT_TRUE(violations(4096, 0).empty());
  EXPECT_EQ(violations(16, 96).at(0).size, 96);
  EXPECT_EQ(violations(16, 96).at(0).origin.value().address, kSecond);
  EXPECT_EQ(violations(8, 48).at(0).kind, Violation::kMisaligned);
  EXPECT_EQ(violations(8, 48).at(0).alignment, 16);
}

TEST_F(BoundsTest, ARangeFaultsIfItsEndHasNoMemory) {
  constexpr uint32_t kPage = 2U << 20;
  goal = {Goal::kFault};
  scene.buffers = Layer({{kFirst, kPage}});
  for (const uint64_t pointer : {kFirst, uint64_t{0}}) {
    const BlockResult result = run([&] {
      engine->access_range(kLaneZero, Access::kRead, Space::kGlobal, kFirst + kPage - 32, 48, 16,
                           engine->pointers().tag_of(pointer));
    });
    EXPECT_TRUE(result.met_goal);
    EXPECT_EQ(result.violations.at(0).object, scene.live_at(kFirst));
  }
}

TEST_F(BoundsTest, AVariableIsHeldToItsSizeIfThatIsKnown) {
  const uint64_t open = scene.layout.add_variable("open", 0);
  const uint64_t table = scene.layout.add_variable("table", 16);
  EXPECT_FALSE(judge(0, open + 4096));
  EXPECT_FALSE(judge(0, table + 12));
  EXPECT_EQ(judge(0, table + 16).value().variable, "table");
  EXPECT_EQ(judge(0, table - 4).value().offset(), -4);
}

TEST_F(BoundsTest, OnlyAReadMayReachIntoThePaddingOfSharedMemory) {
  scene.layout = {.static_shared_size = 20, .dynamic_shared_start = 32};
  EXPECT_FALSE(judge(0, 20, Space::kShared));
  EXPECT_EQ(judge(0, 20, Space::kShared, Access::kWrite).value().limit, 20);
  scene.launch.dynamic_shared_size = 8;
  EXPECT_FALSE(judge(0, 36, Space::kShared, Access::kWrite));
  EXPECT_EQ(judge(0, 40, Space::kShared).value().limit, 40);
}

TEST_F(BoundsTest, TheBankOfTheArgumentsIsLargerThanThey) {
  scene.layout.argument_bank = 64;
  EXPECT_FALSE(judge(0, 60, Space::kParameter));
  EXPECT_EQ(judge(0, 64, Space::kParameter).value().limit, 64);
}

TEST_F(BoundsTest, AFunctionMayUseItsOwnLocalVariablesAndThoseOfItsCallers) {
  run([&] { engine->call({kLaneZero, {.size = 128, .variables_size = 40}}); });
  frame = {.base = 128, .size = 128, .variables_offset = 8, .variables_size = 16};
  EXPECT_FALSE(judge(0, 36, Space::kLocal));
  EXPECT_FALSE(judge(0, 148, Space::kLocal));
  EXPECT_EQ(judge(0, 40, Space::kLocal).value().limit, 40);
  EXPECT_EQ(judge(0, 152, Space::kLocal).value().start, 136);
  passes_argument = true;
  EXPECT_FALSE(judge(0, 152, Space::kLocal));
}

}  // namespace
}  // namespace cudaguard::replay
