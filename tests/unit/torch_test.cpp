#include <gmock/gmock.h>

#include <random>

#include "shim/frameworks/torch/checked_kernels.hpp"
#include "shim/frameworks/torch/library.hpp"
#include "shim/frameworks/torch/node_stacks.hpp"
#include "shim/state/python/frames.hpp"

namespace cudaguard::torch {
namespace {

/// A launch of a kernel whose parameters each lie in a word of their own.
struct Launch {
  Launch(const std::string& mangled_name, const std::vector<uint32_t>& sizes,
         const std::vector<int64_t>& values)
      : types(KernelTypes::of(mangled_name, sizes.size())) {
    for (const uint32_t size : sizes)
      layout.push_back({static_cast<uint32_t>(8 * layout.size()), size});
    operation.tail = log::bytes_of(values.data(), values.size());
    kernel.recognise(types);
  }

  std::vector<RangeCheck> checks() { return kernel.checks_for({types, layout, operation}, recent); }

  KernelTypes types;
  std::vector<log::Parameter> layout;
  log::Operation operation;
  CheckedKernel kernel;
  RecentLaunches recent;
};

const std::string kGather = "_ZN2at6native24vectorized_gather_kernelILi16ElEEvPcS2_PT0_illllb";
const std::vector<uint32_t> kSizes = {8, 8, 8, 4, 8, 8, 8, 8, 1};
const std::vector<int64_t> kValues = {0x1000, 0x2000, 0x3000, 7, 64, 10, 64, 64, 1};

TEST(CheckedKernel, ReadsAKnownSignature) {
  const std::vector<RangeCheck> checks = Launch(kGather, kSizes, kValues).checks();
  ASSERT_EQ(checks.size(), 1);
  EXPECT_TRUE(checks[0].confirmed);
  EXPECT_EQ(std::pair(checks[0].lowest, checks[0].limit), std::pair(-10L, 10L));
  EXPECT_EQ(std::pair(checks[0].view.address, checks[0].view.span()), std::pair(0x3000UL, 56UL));
}

TEST(CheckedKernel, AnotherSignatureIsOnlySuspected) {
  std::vector<uint32_t> sizes = kSizes;
  std::vector<int64_t> values = kValues;
  sizes.push_back(4);
  values.push_back(0);
  EXPECT_FALSE(Launch(kGather + "i", sizes, values).checks().at(0).confirmed);
}

TEST(CheckedKernel, AnotherParameterSizeIsOnlySuspected) {
  std::vector<uint32_t> sizes = kSizes;
  sizes[5] = 4;
  EXPECT_FALSE(Launch(kGather, sizes, kValues).checks().at(0).confirmed);
}

TEST(CheckedKernel, AnEntryThatWasProvedWrongIsOnlySuspected) {
  Launch launch(kGather, kSizes, kValues);
  launch.kernel.contradict();
  EXPECT_FALSE(launch.checks().at(0).confirmed);
}

TEST(CheckedKernel, ANamesakeOutsidePytorchIsLeftAlone) {
  EXPECT_TRUE(Launch("_Z24vectorized_gather_kernelILi16ElEvPcS0_PT0_illllb", kSizes, kValues)
                  .checks()
                  .empty());
}

TEST(CheckedKernel, NoEntryTrustsArbitraryBytes) {
  std::mt19937_64 random(1);
  for (const Entry& entry : entries()) {
    for (int round = 0; round < 50; ++round) {
      const KernelTypes types = KernelTypes::of("k", random() % 17);
      std::vector<log::Parameter> layout;
      log::Operation launch;
      while (layout.size() < types.parameters.size()) {
        layout.push_back({static_cast<uint32_t>(launch.tail.size()), round % 2 == 0 ? 8U : 664U});
        for (uint32_t i = 0; i < layout.back().size; ++i)
          launch.tail += static_cast<char>(random());
      }
      RecentLaunches recent;
      Reading reading{{types, layout, launch}, recent};
      entry.read(reading);
      EXPECT_TRUE(reading.checks.empty() || !reading.trusted()) << entry.name_parts[0];
    }
  }
}

TEST(Library, OnlyReleasesHaveAMinorNumber) {
  EXPECT_EQ(release_minor("2.14.1+cu130"), 14);
  EXPECT_EQ(release_minor("2.4.0"), 4);
  for (const char* other :
       {"2.13.0a0+git12ab", "2.13.0.dev20260301+cu130", "3.4.0", "1.13.1", ""}) {
    EXPECT_EQ(release_minor(other), 0) << other;
  }
}

TEST(NodeStacks, ThreadsCountOnTheirOwnAndOldNumbersAreForgotten) {
  NodeStacks nodes;
  nodes.add(1, 5, log::StackId{10});
  nodes.add(1, 6, log::StackId{11});
  nodes.add(2, 5, log::StackId{20});
  EXPECT_EQ(nodes.find(2, 5), log::StackId{20});
  EXPECT_EQ(nodes.find(2, 6), log::StackId{});
  EXPECT_EQ(nodes.find_in_any_thread(5), log::StackId{});
  EXPECT_EQ(nodes.find_in_any_thread(6), log::StackId{11});
  nodes.add(1, 5 + NodeStacks::kNodesPerThread, log::StackId{12});
  EXPECT_EQ(nodes.find(1, 5), log::StackId{});
}

TEST(Python, OnlyReleasesWithTheGilAreRead) {
  using python::Version;
  EXPECT_EQ(Version::parse("3.13.1 (main, Jan  1 2025) [GCC 12]").minor, 13);
  EXPECT_EQ(Version::parse("3.14.0rc2 | packaged by conda-forge | (main)").minor, 14);
  EXPECT_EQ(Version::parse("3.14.0b1 (main)").minor, 0);
  EXPECT_EQ(Version::parse("3.13.0 experimental free-threading build (main)").minor, 0);
}

TEST(Python, AForeignLayoutFailsTheCheckWithoutACrash) {
  const auto reader = python::FrameReader::for_interpreter({{"3.13.0", 13}});
  std::array<uint64_t, 32> thread{};
  EXPECT_EQ(reader->layout_fits(thread.data()), std::nullopt);
  thread.fill(0x1000);
  EXPECT_EQ(reader->layout_fits(thread.data()), false);
  thread.fill(reinterpret_cast<uint64_t>(thread.data()));
  thread[8] = 0;
  EXPECT_EQ(reader->layout_fits(thread.data()), false);
}

}  // namespace
}  // namespace cudaguard::torch
