// Which windows the shim takes, and how the replay reads them.
#include <gmock/gmock.h>

#include "shim/checks/values/window_plan.hpp"
#include "tools/report/replay/engine/knowledge.hpp"

namespace cudaguard {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

class WindowPlanTest : public testing::Test {
 protected:
  static constexpr uint64_t kArena = uint64_t{1} << 40;
  static constexpr uint64_t kKiB = 1024;
  static constexpr uint64_t kMiB = kKiB * kKiB;

  /// The nth pointer is at offset 8n of the arguments.
  void point_at(uint64_t offset, bool holds_indices = false) {
    pointees.push_back({.address = kArena + offset,
                        .start = kArena,
                        .end = kArena + 1024 * kMiB,
                        .offset = static_cast<uint32_t>(8 * pointees.size()),
                        .holds_indices = holds_indices});
  }

  std::vector<std::pair<uint64_t, uint64_t>> chosen(bool has_batch = true, uint64_t threads = 1) {
    const WindowPlan plan{.options = options,
                          .pointees = pointees,
                          .standing = {.needs = needs},
                          .threads = threads,
                          .budget = kMiB,
                          .has_batch_anyway = has_batch};
    std::vector<std::pair<uint64_t, uint64_t>> places;
    for (const Window& one : plan.choose()) places.emplace_back(one.address - kArena, one.size);
    return places;
  }

  Options options;
  std::vector<LargePointee> pointees;
  std::shared_ptr<DataNeeds> needs = std::make_shared<DataNeeds>();
};

TEST_F(WindowPlanTest, WindowsAreJoinedAndEndWithTheirBuffer) {
  for (const uint64_t offset : {1024 * kMiB - 4, uint64_t{100}, uint64_t{0}}) point_at(offset);
  EXPECT_THAT(chosen(), ElementsAre(Pair(0, 1124), Pair(1024 * kMiB - 4, 4)));
}

TEST_F(WindowPlanTest, DataThatNoAddressNeedsIsNotWorthABatch) {
  point_at(0);
  point_at(kMiB, true);
  needs->pointers[8] = {};
  EXPECT_THAT(chosen(false), IsEmpty());
  EXPECT_EQ(chosen(true).size(), 2);
}

TEST_F(WindowPlanTest, TheBudgetGoesToIndicesFirst) {
  options.values_address_kb = 0;
  for (uint64_t i = 0; i < 20; ++i) point_at(i * kMiB, i == 19);
  EXPECT_EQ(chosen().size(), 16);
  EXPECT_THAT(chosen().back(), Pair(19 * kMiB, kKiB));
}

TEST_F(WindowPlanTest, ANeededWindowGrowsWithTheGridUpToItsBudgetOrTheNextPointer) {
  point_at(kMiB);
  needs->pointers[0] = {true, 16, 4};
  EXPECT_THAT(chosen(false, 4), ElementsAre(Pair(kMiB, 256 * kKiB)));
  EXPECT_THAT(chosen(false, kMiB / 4), ElementsAre(Pair(kMiB, 2 * kMiB)));
  EXPECT_THAT(chosen(false, ~uint64_t{0}), ElementsAre(Pair(kMiB, 8 * kMiB)));
  point_at(2 * kMiB);
  EXPECT_THAT(chosen(false, kMiB), ElementsAre(Pair(kMiB, kMiB + kKiB)));
}

TEST(SignsOfIndices, TellIntegersAndPointersFromFloats) {
  const auto judge = [](const auto& items) {
    return signs_of_indices(
        {reinterpret_cast<const char*>(items.data()), items.size() * sizeof items[0]});
  };
  EXPECT_EQ(judge(std::vector<int>{5, -1, 70'000, 2'000'000'000}), IndexSigns::kClear);
  EXPECT_EQ(judge(std::vector<uint64_t>{0x7f12'9abc'd000, 0x7f12'9abc'e000}), IndexSigns::kClear);
  EXPECT_EQ(judge(std::vector<float>{0, 0, 0, 1e-9F}), IndexSigns::kNone);
  EXPECT_EQ(judge(std::vector<float>(4)), IndexSigns::kOnlyZeros);
}

TEST(Looks, AreRationedForEachKernelAndInTime) {
  Looks looks;
  log::OperationRecord launch{.symbol = log::SymbolId{1}};
  std::vector<uint64_t> looked_at;
  for (int i = 0; i < 200; ++i) {
    const uint64_t number = looks.count(launch).launches;
    if (looks.begin(launch) != Looks::Turn::kGranted) continue;
    EXPECT_EQ(looks.begin(launch), Looks::Turn::kNotDue);
    looks.end(launch, Look{.has_code = true}, {});
    looked_at.push_back(number);
  }
  EXPECT_THAT(looked_at, ElementsAre(1, 2, 66));

  launch.code = log::CodeId{2};
  ASSERT_EQ(looks.begin(launch), Looks::Turn::kGranted);
  looks.end(launch, std::nullopt, std::chrono::hours(1));
  launch.code = log::CodeId{3};
  EXPECT_EQ(looks.begin(launch), Looks::Turn::kFirstRefusal);
  EXPECT_EQ(looks.begin(launch), Looks::Turn::kNotDue);
}

TEST(Look, OnlyAWholeAnswerIsRead) {
  const Look look{true, {{16, true, LookedAtPointer::kUnbounded}, {0, false, 4}}};
  const std::string text = look.text();
  EXPECT_EQ(Look::parse(text).value().pointers, look.pointers);
  for (size_t size = 0; size + 1 < text.size(); ++size)
    EXPECT_FALSE(Look::parse(text.substr(0, size))) << size;
}

TEST(ReplayedWindows, OnlyBytesInsideAWindowAreKnown) {
  replay::Object object{.address = 0x10000, .size = 1024};
  object.bytes.add(100, "wxyz");
  object.bytes.add(8, "abcdef");
  object.bytes.add(102, "overlaps");
  replay::GlobalKnowledge memory;
  const auto load = [&](uint64_t offset, uint32_t size) {
    return memory.load(object, object.address + offset, size, false);
  };
  EXPECT_EQ(load(9, 1), 'b');
  EXPECT_EQ(load(102, 2), 'z' << 8 | 'y');
  EXPECT_FALSE(load(7, 1) || load(12, 4) || load(50, 1) || load(104, 1));
  // A store that is only partly inside a window still changes that part.
  memory.store(object, object.address + 96, 8, uint64_t{'Q'} << 32);
  memory.store(object, object.address + 12, 4, std::nullopt);
  EXPECT_EQ(load(100, 1), 'Q');
  EXPECT_FALSE(load(13, 1));
}

}  // namespace
}  // namespace cudaguard
