#include "shim/base/host_ranges.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cinttypes>
#include <cstdio>

#include "shim/base/hidden_child.hpp"

namespace cudaguard {

std::string read_proc_file(const char* path) {
  std::string text;
  with_spare_descriptors([&] {
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return errno;
    std::array<char, 4096> block{};
    for (ssize_t size = 0; (size = read(descriptor, block.data(), block.size())) > 0;) {
      text.append(block.data(), size);
    }
    close(descriptor);
    return 0;
  });
  return text;
}

std::vector<HostRange> read_host_ranges() {
  // /proc/self/maps is empty once the main thread has ended.
  const std::string text = read_proc_file("/proc/thread-self/maps");
  std::vector<HostRange> ranges;
  for (size_t start = 0, end = 0; (end = text.find('\n', start)) != std::string::npos;
       start = end + 1) {
    const std::string line = text.substr(start, end - start);
    HostRange range;
    char readable = 0;
    int name_start = 0;
    // The kernel wrote these numbers.
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion)
    const int fields = std::sscanf(line.c_str(), "%" SCNx64 "-%" SCNx64 " %c%*s %*s %*s %*s %n",
                                   &range.record.start, &range.record.end, &readable, &name_start);
    range.name = line.substr(name_start);
    if (fields == 3 && readable == 'r' && !range.name.starts_with("/dev/nvidia")) {
      ranges.push_back(std::move(range));
    }
  }
  return ranges;
}

}  // namespace cudaguard
