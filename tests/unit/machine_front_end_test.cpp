// The front end for machine code, on listings that are written here as nvdisasm prints them.
#include <gmock/gmock.h>

#include "tools/ptx/types.hpp"
#include "tools/report/replay/machine/decoder.hpp"
#include "tools/report/replay/machine/machine_code.hpp"
#include "tools/report/replay/search.hpp"

namespace cudaguard::replay::machine {
namespace {

using testing::HasSubstr;
using Lines = std::vector<std::string_view>;

constexpr uint64_t kFirst = 0x7f00'0000'0000;
constexpr uint64_t kSecond = 0x7f10'0000'0000;

/// The kernel gets two buffers of 256 bytes, whose contents are unknown. Its lines start at address
/// 0x40, with the pointers in R2 and R4, the thread's index in R0, and an unknown value in R6.
class MachineCodeTest : public testing::Test {
 protected:
  Findings run(const Lines& body) {
    Lines lines = {"LDC.64 R2, c[0x0][0x210]", "LDC.64 R4, c[0x0][0x218]", "S2R R0, SR_TID.X",
                   "LDG.E R6, desc[UR4][R2.64]"};
    lines.insert(lines.end(), body.begin(), body.end());
    lines.emplace_back("EXIT");
    code_ = make_code(decode({.architecture = 90,
                              .text = std::string(lines.size() * kInstructionSize, '\0'),
                              .parameter_base = 0x210},
                             lines),
                      {});
    const std::array pointers = {kFirst, kSecond};
    scene_ = {
        .code = code_.get(),
        .launch = {.block = {64},
                   .arguments = std::string(reinterpret_cast<const char*>(pointers.data()),
                                            sizeof pointers)},
        .buffers = Layer({{.address = kFirst, .size = 256}, {.address = kSecond, .size = 256}})};
    return search(scene_, {}, Deadline::max(), 1);
  }

  /// The first thread that gets to a store behind the first buffer, or -1.
  int first_to_pass(Lines body) {
    body.emplace_back("STG.E desc[UR4][R2.64+0x100], RZ");
    const Findings found = run(body);
    return found.violation ? static_cast<int>(found.violation->thread.x) : -1;
  }

 private:
  std::unique_ptr<Code> code_;
  Scene scene_;
};

TEST_F(MachineCodeTest, StopsByNameAtAShapeThatItDoesNotKnow) {
  for (const std::string_view line :
       {"FROB R7, R0", "IADD3.NEW R7, R0, R0, RZ", "IADD3 R7, R0, R0, RZ, R0",
        "IADD3 R7, R0.NEW, R0, RZ", "IADD3 R7, |R0|, R0, RZ", "VIMNMX R7, P1, PT, R0, R0, PT",
        "LDG.E R7, desc[UR4][R2.64+R0]", "LDG.E R7, desc[UR1][R2.64]", "LDG R7, [R2]",
        "MOV R7, 1.5", "FADD R7, R0, 1.5", "CALL.ABS.NOINC 0x0"}) {
    const Findings found = run({line, "STG.E desc[UR4][R2.64+0x100], RZ"});
    EXPECT_EQ(found.gaps.obstacle, "it has the instruction " + std::string(line));
    EXPECT_FALSE(found.violation) << line;
  }
}

TEST_F(MachineCodeTest, GoesPastAnUnknownInstructionThatNoThreadRuns) {
  EXPECT_EQ(first_to_pass({"@!PT FROB R7, R0"}), 0);
}

TEST_F(MachineCodeTest, AnExitHasASecondCondition) {
  EXPECT_EQ(first_to_pass({"ISETP.LT.AND P0, PT, R0, 0x9, PT", "ISETP.LT.AND P1, PT, R0, 0x5, PT",
                           "@P0 EXIT P1"}),
            5);
}

TEST_F(MachineCodeTest, AKnownOperandSettlesAConditionOnUnknownData) {
  EXPECT_EQ(first_to_pass({"ISETP.LT.AND P0, PT, R0, 0x7, PT", "ISETP.GT.AND P0, PT, R6, RZ, P0",
                           "@P0 EXIT"}),
            7);
}

TEST_F(MachineCodeTest, LeavesOutAnAccessWhoseGuardIsUnknown) {
  const Findings found =
      run({"ISETP.GT.AND P0, PT, R6, RZ, PT", "@P0 STG.E desc[UR4][R2.64+0x100], RZ",
           "@!P0 STG.E desc[UR4][R2.64+0x100], RZ"});
  EXPECT_FALSE(found.violation);
  EXPECT_TRUE(found.gaps.unknown_data);
}

TEST_F(MachineCodeTest, ADetourForgetsOnlyWhatTheSkippedCodeWrites) {
  const std::string_view test = "ISETP.GT.AND P0, PT, R6, RZ, PT";
  EXPECT_EQ(first_to_pass({test, "@P0 BRA 0x70", "MOV R7, RZ"}), 0);
  EXPECT_EQ(first_to_pass({test, "@P0 BRA 0x70", "MOV R2, R4"}), -1);
}

TEST_F(MachineCodeTest, AVoteIsUnknownWithoutTheLanesThatTookADetour) {
  const Lines vote = {"VOTE.ANY P1, P2", "@P1 EXIT"};
  EXPECT_EQ(first_to_pass({"ISETP.LT.AND P0, PT, R0, 0x3, PT", "@P0 EXIT", vote[0], vote[1]}), 3);
  // Without that, the first warp's lanes from 3 on would be found before the second warp.
  EXPECT_EQ(first_to_pass({"ISETP.LT.AND P0, PT, R0, 0x3, PT", "ISETP.GT.AND P0, PT, R6, RZ, P0",
                           "@P0 EXIT", vote[0], vote[1]}),
            32);
}

TEST_F(MachineCodeTest, AnAddressStaysWithItsPointerHoweverFarItGoes) {
  const Findings found = run({"IADD3 R3, R3, 0x10, RZ", "STG.E desc[UR4][R2.64], RZ"});
  ASSERT_TRUE(found.violation);
  EXPECT_EQ(found.violation->object->address, kFirst);
}

TEST_F(MachineCodeTest, ADistanceBetweenBuffersLeadsFromOneToTheOther) {
  const Findings found =
      run({"IADD3 R8, P0, R4, -R2, RZ", "IADD3.X R9, R5, ~R3, RZ, P0, !PT",
           "IADD3 R2, P0, R2, R8, RZ", "IMAD.X R3, R3, 0x1, R9, P0", "STG.E desc[UR4][R2.64], RZ"});
  EXPECT_FALSE(found.violation);
  EXPECT_TRUE(found.gaps.are_none());
}

TEST_F(MachineCodeTest, AMatrixProductLeavesAllItsRegistersUnknownAndNoOthers) {
  const auto with_offset = [&](std::string_view add) {
    return first_to_pass({"HGMMA.64x16x16.F32.BF16 R24, gdesc[UR12], R24, gsb0", add});
  };
  EXPECT_EQ(with_offset("IADD3 R2, R2, R31, RZ"), -1);
  EXPECT_EQ(with_offset("IADD3 R2, R2, R32, RZ"), 0);
}

TEST_F(MachineCodeTest, ACopyThroughATensorMapCountsAsUnchecked) {
  EXPECT_TRUE(run({"UTMALDG.2D [UR8], [UR4]"}).gaps.unknown_data);
}

TEST_F(MachineCodeTest, ThreadsAtDifferentBarriersAreAnObstacle) {
  EXPECT_EQ(run({"ISETP.LT.AND P0, PT, R0, 0x20, PT", "@P0 BAR.SYNC 0x1", "@!P0 BAR.SYNC 0x2"})
                .gaps.obstacle,
            "its threads wait for each other");
}

TEST(Listing, HasTheSameInstructionsInEachVersionsSpelling) {
  EXPECT_THAT(instructions_in("\t.headerflags\t@\"EF_CUDA_SM120\"\r\n"
                              "   /*0000*/   @!P0 MOV R1, R2 &req={0} ?trans1;   /* 0x00 */\r\n"
                              "                                                  /* 0x01 */\n"
                              "   /*0010*/        EXIT ;",
                              2),
              testing::ElementsAre("@!P0 MOV R1, R2", "EXIT"));
}

TEST(Listing, IsRefusedIfAnInstructionIsMissingOrMisplaced) {
  for (const char* text :
       {"", "/*0000*/ NOP;", "/*0000*/ NOP;\n/*0020*/ NOP;", "/*0000*/ NOP;\n/*0010*/ NOP"}) {
    EXPECT_THAT([&] { instructions_in(text, 2); },
                testing::ThrowsMessage<ptx::Error>(HasSubstr("cannot read")))
        << text;
  }
}

}  // namespace
}  // namespace cudaguard::replay::machine
