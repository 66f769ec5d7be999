#include "tools/report/read/log_bytes.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "common/format/encoding.hpp"

namespace cudaguard::report {
namespace {

constexpr size_t kBlockSize = 1U << 16;

class Source {
 public:
  // Opening a FIFO would otherwise wait for a writer, who may never come.
  explicit Source(const std::filesystem::path& path)
      : path_(path),
        descriptor_(path == kStandardInput
                        ? dup(STDIN_FILENO)
                        : open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)) {
    if (descriptor_ < 0) fail(std::strerror(errno));
    if (path != kStandardInput) fcntl(descriptor_, F_SETFL, 0);
  }
  ~Source() { close(descriptor_); }
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;

  /// Returns false at the end.
  bool read_more(std::string& bytes) const {
    const size_t start = bytes.size();
    bytes.resize(std::min<size_t>(start + kBlockSize, log::kLargestFile));
    ssize_t size = 0;
    do {
      size = read(descriptor_, bytes.data() + start, bytes.size() - start);
    } while (size < 0 && errno == EINTR);
    if (size < 0) fail(std::strerror(errno));
    bytes.resize(start + size);
    return size > 0;
  }

  /// Empty for a pipe.
  std::optional<log::FileHeader> header_now() const {
    log::FileHeader header{};
    return pread(descriptor_, &header, sizeof header, 0) < 0 ? std::nullopt : std::optional(header);
  }

  [[noreturn]] void fail(const std::string& problem) const {
    throw UnusableLog(path_ + ": " + problem);
  }

 private:
  std::string path_;
  int descriptor_;
};

bool may_be_log(std::string_view start) {
  const std::string_view magic(log::kMagic.data(), log::kMagic.size());
  return magic.starts_with(start.substr(0, magic.size()));
}

}  // namespace

std::string read_log_bytes(const std::filesystem::path& path) {
  struct stat status {};
  if (path != kStandardInput && stat(path.c_str(), &status) == 0 &&
      (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode))) {
    throw UnusableLog(path.string() + ": this is a device, and not a cudaguard log");
  }
  const Source source(path);
  const std::optional<log::FileHeader> before = source.header_now();
  std::string bytes;
  while (source.read_more(bytes) && may_be_log(bytes)) {
  }
  const std::optional<log::FileHeader> after = source.header_now();
  if (before && after && (before->started_ns != after->started_ns || before->pid != after->pid))
    source.fail("the log was replaced while it was being read");
  return bytes;
}

std::optional<log::FileHeader> peek_header(const std::filesystem::path& path) {
  // The kernel's own files claim to be empty, and reading one may wait or use it up.
  std::error_code error;
  if (std::filesystem::file_size(path, error) == 0 || error) return std::nullopt;
  const std::optional<log::FileHeader> header = Source(path).header_now();
  return header && header->magic == log::kMagic ? header : std::nullopt;
}

}  // namespace cudaguard::report
