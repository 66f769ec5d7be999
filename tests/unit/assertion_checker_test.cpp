// The replay's checker of failed assertions.
#include "tests/unit/replay_fixture.hpp"

namespace cudaguard::replay {
namespace {

class AssertionTest : public ReplayFixture {
 protected:
  AssertionTest() { checkers = {make_assertion_checker}; }

  BlockResult fail_at(uint32_t line, const Lineage& condition = {}) {
    return run([&] { engine->assertion({{Site{9}, 1, 0b1100}, line, condition}); });
  }
};

TEST_F(AssertionTest, NamesTheLowestThreadAndTheElementBehindItsCondition) {
  goal = {Goal::kAssertion};
  const BlockResult result = fail_at(12, {{kFirst, 8}, true});
  EXPECT_TRUE(result.met_goal);
  const Violation& violation = result.violations.at(0);
  EXPECT_EQ(violation.kind, Violation::kAssertion);
  EXPECT_EQ(violation.site, Site{9});
  EXPECT_EQ(violation.thread.x, 34);
  EXPECT_EQ(violation.origin.value().address, kFirst);
  EXPECT_FALSE(fail_at(12, Lineage::several()).violations.at(0).origin);
}

TEST_F(AssertionTest, PassesOverAnotherLineThanTheDevicePrinted) {
  goal = {.kind = Goal::kAssertion, .assertion_line = 12};
  EXPECT_TRUE(fail_at(11).violations.empty());
  EXPECT_TRUE(fail_at(12).met_goal);
}

TEST_F(AssertionTest, IsSilentUnlessAnAssertionIsSought) {
  EXPECT_TRUE(fail_at(12).violations.empty());
}

}  // namespace
}  // namespace cudaguard::replay
