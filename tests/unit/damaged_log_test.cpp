// A real log, cut at every byte and changed at every byte, through diagnosis and rendering.
#include <gmock/gmock.h>

#include "tests/fuzz/dense_log.hpp"
#include "tests/fuzz/subjects.hpp"
#include "tests/unit/scratch.hpp"

namespace cudaguard::fuzz {
namespace {

std::string log_of_demo(const std::string& demo) {
  const std::string build = std::filesystem::read_symlink("/proc/self/exe").parent_path() / "..";
  const std::string path = testing::TempDir() + "cudaguard-test-" + std::to_string(now_ns());
  const std::string command = "'" + build + "/bin/cudaguard' run --sim --log '" + path + "' '" +
                              build + "/demos/" + demo + "' >/dev/null 2>&1";
  EXPECT_NE(std::system(command.c_str()), 0);
  std::string bytes = contents_of(path);
  std::filesystem::remove(path);
  return bytes;
}

TEST(DamagedLog, ACutAtAnyByteIsSeenAndLosesOnlyWhatFollows) {
  const std::string whole = log_of_demo("double_free");
  size_t incidents = 0;
  for (size_t cut = sizeof(log::FileHeader); cut < whole.size(); ++cut) {
    const report::ProcessLog read =
        report::parse_log(std::string_view(whole).substr(0, cut), "cut");
    ASSERT_TRUE(read.cut_off) << cut;
    ASSERT_GE(read.incidents.size(), std::exchange(incidents, read.incidents.size())) << cut;
  }
  EXPECT_EQ(incidents, 1);
}

TEST(DamagedLog, EveryCutGivesAnErrorOrAReport) {
  const std::string dense = dense_log(log_of_demo("out_of_bounds"));
  for (size_t cut = 0; cut <= dense.size(); ++cut) {
    const bool has_header = cut >= sizeof(log::FileHeader);
    ASSERT_EQ(report_on_log(std::string_view(dense).substr(0, cut)), has_header) << cut;
  }
}

TEST(DamagedLog, EveryFlippedByteGivesAnErrorOrAReport) {
  for (const char* demo : {"out_of_bounds", "double_free"}) {
    std::string dense = dense_log(log_of_demo(demo));
    size_t refused = 0;
    for (char& byte : dense) {
      byte = static_cast<char>(~byte);
      refused += report_on_log(dense) ? 0 : 1;
      byte = static_cast<char>(~byte);
    }
    EXPECT_EQ(refused, log::kMagic.size() + sizeof(log::kVersion)) << demo;
  }
}

}  // namespace
}  // namespace cudaguard::fuzz
