#include <gmock/gmock.h>

#include <random>

#include "common/format/signature.hpp"
#include "tools/report/diagnose/assertion_line.hpp"
#include "tools/report/diagnose/bad_calls.hpp"
#include "tools/report/diagnose/diagnose.hpp"
#include "tools/report/diagnose/wording.hpp"
#include "tools/report/render/frames.hpp"
#include "tools/report/render/page.hpp"
#include "tools/report/symbolize/names.hpp"

namespace cudaguard::report {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Optional;

TEST(Names, ParametersAreSplitOnlyAtTheTopLevel) {
  EXPECT_THAT(
      log::parameter_types("void k<f(int)::{lambda(int, int)#1}>(A<int, B<(char)1> >, float (*) "
                           "[4], void (*)(int, int))"),
      Optional(ElementsAre("A<int, B<(char)1> >", "float (*) [4]", "void (*)(int, int)")));
  EXPECT_THAT(log::parameter_types("k()"), Optional(testing::IsEmpty()));
  EXPECT_FALSE(log::parameter_types("triton_poi_0"));
}

TEST(Names, ShortNamesDropWhatNobodyReads) {
  EXPECT_EQ(short_function_name("void at::(anonymous namespace)::loss<float, g<1> >(float*)"),
            "at::loss<...>");
  EXPECT_EQ(short_function_name("main::{lambda(int)#1}::operator()(int) const"),
            "main::{lambda(int)#1}::operator()");
  EXPECT_EQ(short_function_name("operator<<(S&, int)"), "operator<<");
  EXPECT_EQ(short_function_name("void cub::CUB_300001_SM_750::scan<int>(int)"), "cub::scan<...>");
  EXPECT_EQ(short_function_name("plain"), "plain");
}

TEST(Names, DemanglesNamesOfThousandsOfCharacters) {
  const std::string identifier(3000, 'k');
  EXPECT_EQ(demangle("_Z3000" + identifier + "Pf"), identifier + "(float*)");
  EXPECT_EQ(demangle("_Z999broken"), "_Z999broken");
  EXPECT_EQ(demangle("f"), "f");
}

TEST(AssertionLine, FileFunctionAndTextMayHoldColons) {
  const auto parsed =
      parse_assertion({"C:/a:b/Loss.cu:245: void at::f(T) [with T = n::m]: block: [1,2,3], thread: "
                       "[40,0,6] Assertion `a ? `b` : c` failed.",
                       9});
  EXPECT_THAT(parsed, Optional(testing::FieldsAre("a ? `b` : c", "C:/a:b/Loss.cu", 245,
                                                  "void at::f(T) [with T = n::m]",
                                                  ElementsAre(1, 2, 3), ElementsAre(40, 0, 6), 9)));
  EXPECT_FALSE(parse_assertion({"app: a.c:1: main: Assertion `x' failed.", 1}));
}

TEST(Extent, TheFirstBadByteIsTheOneThatEnumerationFinds) {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    log::Extent extent{100, 1 + random() % 5, 1 + random() % 4, 0, 1 + random() % 3};
    extent.pitch = extent.width + random() % 3;
    extent.slice_pitch = extent.pitch * (extent.rows + random() % 2);
    const uint64_t limit = extent.address + random() % extent.span();
    uint64_t first = ~uint64_t{0};
    for (uint64_t i = 0; i < extent.width * extent.rows * extent.slices; ++i) {
      const uint64_t row = i / extent.width;
      const uint64_t byte = extent.address + i % extent.width + row % extent.rows * extent.pitch +
                            row / extent.rows * extent.slice_pitch;
      if (byte >= limit) first = std::min(first, byte);
    }
    ASSERT_EQ(first_byte_from(extent, limit), first);
  }
}

TEST(Wording, CountsAndOrdinals) {
  EXPECT_EQ(counted(1234567, "byte") + counted(1, "launch") + counted(0, "launch"),
            "1,234,567 bytes1 launch0 launches");
  EXPECT_EQ(ordinal(1) + ordinal(112) + ordinal(23) + ordinal(366), "1st112th23rd366th");
}

TEST(Page, ControlCharactersNeverReachTheTerminal) {
  EXPECT_EQ(printable("a\x1b[2J\n\xc2\x9b\xff \xc3\xa9"), "a\\x1b[2J\\x0a\\xc2\\x9b\\xff \xc3\xa9");
}

TEST(Frames, AStaticRuntimeWithoutLinesIsFolded) {
  const Stack stack = {{"", "", 0, "/lib/libcuda.so.1"},
                       {"", "", 0, "/app"},
                       {"cudaLaunchKernel", "", 0, "/app"},
                       {"__device_stub__Z1kv()", "", 0, "/app"},
                       {"k()", "", 0, "/app"},
                       {"main", "", 0, "/app"}};
  EXPECT_THAT(own_frames(stack, "k()"), ElementsAre(testing::Field(&Frame::function, "main")));
}

/// A launch at time 10 of `k(float*)`, with this pointer.
class DeviceErrorTest : public testing::Test {
 protected:
  static constexpr uint64_t kAddress = 0x7f00'0000'0000;

  void SetUp() override {
    process.symbols[log::SymbolId{1}] = {"_Z1kPf", {{{0, 8}}}};
    incident.record = {.cause = log::Cause::kDeviceError, .error = 700};
    incident.subjects = {
        {{.sequence = 10, .symbol = log::SymbolId{1}, .type = log::OperationType::kLaunch},
         std::string(log::bytes_of(&kAddress))}};
  }
  void add_buffer(log::Sequence allocated, log::Sequence freed) {
    incident.buffers.push_back({kAddress, 64, allocated, freed, log::kAllDevices});
  }
  Finding finding() {
    process.incidents = {incident};
    return diagnose({&process, 1}).findings.at(0);
  }

  ProcessLog process;
  Incident incident;
};

TEST_F(DeviceErrorTest, AFreeAfterTheLaunchIsNotBlamed) {
  add_buffer(1, 11);
  EXPECT_EQ(finding().kind, Kind::kUnexplainedFault);
}

TEST_F(DeviceErrorTest, AnAllocationAfterTheLaunchDoesNotExcuseIt) {
  add_buffer(1, 5);
  add_buffer(12, 0);
  EXPECT_EQ(finding().kind, Kind::kUseAfterFree);
}

TEST_F(DeviceErrorTest, AFaultOfTheHardwareBlamesNoArgument) {
  add_buffer(1, 5);
  incident.record.error = 214;
  EXPECT_FALSE(finding().buffer);
  EXPECT_THAT(finding().summary, HasSubstr("not to blame"));
}

TEST_F(DeviceErrorTest, AHostPointerIsBlamedOnlyWhereItIsIllegal) {
  incident.host_ranges = {{{kAddress, kAddress + 4096}, "[heap]"}};
  EXPECT_EQ(finding().kind, Kind::kHostPointer);
  process.devices[0].reads_pageable_memory = true;
  EXPECT_EQ(finding().kind, Kind::kUnexplainedFault);
}

TEST_F(DeviceErrorTest, WithNothingInFlightNoLaunchIsNamed) {
  incident.subjects.clear();
  EXPECT_FALSE(finding().operation);
}

TEST_F(DeviceErrorTest, AnAssertionWithoutItsTextSaysSo) {
  incident.record.error = 710;
  EXPECT_EQ(finding().certainty, Certainty::kSuspected);
  EXPECT_THAT(finding().summary, HasSubstr("not captured"));
}

}  // namespace
}  // namespace cudaguard::report
