#include <gmock/gmock.h>

#include <bitset>
#include <random>
#include <sstream>

#include "tools/ptx/module.hpp"
#include "tools/report/diagnose/diagnose.hpp"
#include "tools/report/render/folding.hpp"
#include "tools/report/render/page.hpp"
#include "tools/report/replay/footprint.hpp"
#include "tools/report/replay/ptx/cubin_lines.hpp"
#include "tools/report/symbolize/names.hpp"

namespace cudaguard::report {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(Footprint, CountsEachByteOnce) {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    replay::Footprint footprint;
    std::bitset<256> touched;
    for (int i = 0; i < 20; ++i) {
      const uint64_t address = random() % 240;
      const uint64_t size = 1 + random() % 16;
      footprint.add(address, size);
      for (uint64_t at = address; at < address + size; ++at) touched.set(at);
    }
    const uint64_t start = random() % 256;
    ASSERT_EQ(footprint.bytes_in(start, 256), (touched >> start).count());
    ASSERT_EQ(footprint.bytes_in(footprint.start(), footprint.end()), touched.count());
  }
}

TEST(SourceLines, APathLosesItsEscapes) {
  const ptx::Module module(R"(.version 8.0 .file 1 "/jos\303\251/a\"b\\c.cu")");
  EXPECT_EQ(module.file(1), "/jos\xc3\xa9/a\"b\\c.cu");
}

TEST(SourceLines, ADamagedCubinLeavesThePtxAsItIs) {
  EXPECT_EQ(replay::with_source_lines("ret;", "\177ELF and no more"), "ret;");
}

TEST(Names, AClosureIsNamedByItsFunction) {
  EXPECT_EQ(short_type_name("at::native::take<float, at::B<1> >(at::Iterator&, long)::{lambda()#1}"
                            "::operator()() const::{lambda(int)#1}"),
            "lambda in take<...>");
  EXPECT_LE(short_type_name(std::string(400, 'T')).size(), 64U);
}

TEST(Page, ALongWordIsBrokenBetweenCharacters) {
  std::string word;
  for (int i = 0; i < 200; ++i) word += "\xc3\xa9";
  Page page(false);
  page.line("title " + word);
  page.row("label", word);
  page.paragraph("x" + word);
  EXPECT_THAT(page.text(), Not(HasSubstr("\\x")));
  EXPECT_EQ(std::ranges::count(page.text(), '\xa9'), 600);
  std::istringstream lines(page.text());
  for (std::string line; std::getline(lines, line);) EXPECT_LE(line.size(), Page::kWidth);
}

TEST(Folding, TheAdviceIsThatForTheGreatestValueOfAnyRank) {
  const std::vector<ProcessLog> logs(3);
  Report report;
  for (const int64_t greatest : {7, 40, 9}) {
    report.findings.push_back({.process = &logs[report.findings.size()],
                               .next_step = std::to_string(greatest),
                               .value = Value{.greatest = greatest}});
  }
  const std::vector<SameFindings> folded = fold_findings(report);
  ASSERT_EQ(folded.size(), 1U);
  EXPECT_EQ(worst_of(folded[0]).next_step, "40");
}

/// A launch at time 10 with one pointer, to a buffer of 64 bytes.
class VerdictTest : public testing::Test {
 protected:
  static constexpr uint64_t kAddress = 0x7f00'0000'0000;

  void SetUp() override {
    process.symbols[log::SymbolId{1}] = {"_Z1kPl", {{{0, 8}}}};
    incident.record = {.cause = log::Cause::kDeviceError, .error = 700};
    incident.subjects = {{{.sequence = 10,
                           .stream = 5,
                           .symbol = log::SymbolId{1},
                           .type = log::OperationType::kLaunch},
                          std::string(log::bytes_of(&kAddress))}};
    incident.buffers = {{kAddress, 64, 1, 0, log::kAllDevices}};
  }
  Finding finding() {
    process.incidents = {incident};
    return diagnose({&process, 1}).findings.at(0);
  }

  ProcessLog process;
  Incident incident;
};

TEST_F(VerdictTest, AFreeThatMayHaveOvertakenTheLaunchIsMentioned) {
  incident.buffers[0].kind = log::BufferKind::kPool;
  incident.buffers[0].freed = 11;
  process.operations = {{{.sequence = 11, .stream = 6, .type = log::OperationType::kFree}}};
  EXPECT_THAT(finding().summary, HasSubstr("freed before the launch was seen to end"));
  process.operations[0].record.stream = 5;
  EXPECT_THAT(finding().summary, HasSubstr("No argument looks wrong"));
}

TEST_F(VerdictTest, AnOlderLogWithOnlyTheFirstBadValueGivesNoSize) {
  incident.record.error = 710;
  incident.bad_values = {{{.operation = 10,
                           .view = kAddress,
                           .limit = 2,
                           .first_bad = kAddress,
                           .bits = 2,
                           .bad = 3,
                           .total = 8,
                           .family = log::Family::kClassLabel,
                           .type = log::Scalar::kInt64}}};
  const Finding several = finding();
  EXPECT_FALSE(several.value->greatest);
  EXPECT_THAT(several.next_step, HasSubstr("more outputs than the greatest value"));
  incident.bad_values[0].record.bad = 1;
  EXPECT_THAT(finding().next_step, HasSubstr("at least 3 outputs"));
}

}  // namespace
}  // namespace cudaguard::report
