#include <dlfcn.h>
#include <gmock/gmock.h>

#include "shim/base/import_patch.hpp"
#include "shim/cuda/driver.hpp"
#include "shim/device/turnstile.hpp"
#include "shim/incidents/assertion_tap.hpp"
#include "tools/report/diagnose/sticky_errors.hpp"

namespace cudaguard {
namespace {

TEST(AssertionTap, CountsEachAssertionOverPiecesAndOtherOutput) {
  AssertionTap tap;
  const std::string text =
      "a.cu:1: f(): block: [0,0,0], thread: [1,0,0] Assertion `x` failed.\nsomething else\n"
      "a.cu:2: f(): block: [0,0,0], thread: [2,0,0] Assertion `y` failed.\n"
      "a.cu:1: f(): block: [7,0,0], thread: [3,0,0] Assertion `x` failed.\n";
  for (size_t at = 0; at < text.size(); at += 7) tap.hear(text.substr(at, 7));
  const auto heard = tap.take();
  ASSERT_EQ(heard.size(), 2);
  EXPECT_EQ(heard[0].threads, 2);
  EXPECT_EQ(heard[0].first_line, text.substr(0, text.find('\n')));
  EXPECT_TRUE(tap.take().empty());
}

TEST(ImportPatch, ReachesTheOutputCallsOfNvidiasDriver) {
  void* driver = dlopen(NVIDIA_DRIVER, RTLD_LAZY);
  if (!driver) GTEST_SKIP() << "cuda-compat is not installed";
  for (const char* name : {"fprintf", "vfprintf", "fputs", "fwrite", "write"}) {
    const ImportPatch unchanged{name, dlsym(RTLD_DEFAULT, name)};
    EXPECT_GE(patch_imports(dlsym(driver, "cuInit"), {&unchanged, 1}), 1) << name;
  }
}

TEST(Turnstile, PassesOverAHolderThatStays) {
  Turnstile turnstile;
  const Turnstile::Ticket stuck = turnstile.enter(std::chrono::milliseconds(1));
  const Turnstile::Ticket next = turnstile.enter(std::chrono::milliseconds(1));
  turnstile.leave(stuck);
  turnstile.leave(next);
  EXPECT_EQ(turnstile.enter(std::chrono::hours(1)), next + 1);
}

TEST(StickyErrors, TheReportKnowsExactlyThoseThatTheShimRecords) {
  std::vector<int> sticky;
  for (int code = 0; code < 1000; ++code) {
    if (is_sticky(static_cast<CUresult>(code))) sticky.push_back(code);
    EXPECT_EQ(is_sticky(static_cast<CUresult>(code)),
              report::sticky_error(code).name.starts_with("cudaError"))
        << code;
  }
  EXPECT_THAT(sticky, testing::ElementsAre(214, 220, 226, 700, 702, 710, 714, 715, 716, 717, 718,
                                           719, 721, 810, 911));
}

}  // namespace
}  // namespace cudaguard
