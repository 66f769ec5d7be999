#include "tools/cudaguard/run_board.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <random>
#include <system_error>

namespace cudaguard::launcher {
namespace {

/// Any further processes share one.
constexpr uint64_t kMostSlots = 65'536;

}  // namespace

// A process that has become another user must still reach the board. So it is in a folder that all
// may pass through, and anyone may write to it who knows its name, which only the run's processes
// do.
RunBoard::RunBoard() {
  const char* preferred = std::getenv("TMPDIR");
  int error = 0;
  for (const char* parent : {"/tmp", preferred, "/dev/shm"}) {
    if (!parent || *parent != '/') continue;
    error = create_in(parent);
    if (error == 0) break;
    remove();
  }
  if (error != 0)
    throw std::system_error(error, std::generic_category(), "cannot create a temporary file");
  setenv(kRunVariable, path_.c_str(), 1);
}

/// Returns an errno, or zero.
int RunBoard::create_in(const std::filesystem::path& parent) {
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  if (limit.rlim_cur < sizeof(RunHead)) return EFBIG;
  const uint64_t size =
      std::min<uint64_t>(limit.rlim_cur, sizeof(RunHead) + kMostSlots * sizeof(RunSlot));

  std::string folder = parent / "cudaguard-run-XXXXXX";
  if (!mkdtemp(folder.data())) return errno;
  std::random_device random;
  path_ =
      fmt::format("{}/{:08x}{:08x}{:08x}{:08x}", folder, random(), random(), random(), random());
  descriptor_ = open(path_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (descriptor_ < 0 || ftruncate(descriptor_, static_cast<off_t>(size)) != 0) return errno;
  fchmod(descriptor_, 0666);
  chmod(folder.c_str(), 0711);
  return posix_fallocate(descriptor_, 0, sizeof(RunHead));
}

void RunBoard::remove() {
  if (descriptor_ >= 0) close(descriptor_);
  descriptor_ = -1;
  unlink(path_.c_str());
  rmdir(path_.parent_path().c_str());
  path_.clear();
}

RunNews RunBoard::read() const {
  RunNews news;
  const auto read_at = [&](auto& part, uint64_t offset) {
    return pread(descriptor_, &part, sizeof part, static_cast<off_t>(offset)) == sizeof part;
  };
  if (!read_at(news.head, 0)) throw std::runtime_error("the program has damaged " + path_.string());
  RunSlot slot{};
  for (uint64_t i = 0;
       i < news.head.slots_taken && read_at(slot, sizeof(RunHead) + i * sizeof slot); ++i) {
    if (slot.processes > 0) news.slots.push_back(slot);
  }
  if (news.head.shared_slot.processes > 0) news.slots.push_back(news.head.shared_slot);
  return news;
}

}  // namespace cudaguard::launcher
