// The file behind a log: a new one that only its owner can read, locked while the process lives.
#pragma once

#include <sys/stat.h>

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include "shim/base/clock.hpp"

namespace cudaguard::log {

class ClaimedFile {
 public:
  /// Replaces an earlier run's log at `path`. If that log is locked or belongs to `run`, takes a
  /// sibling name. Throws std::runtime_error, with the reason, rather than touch any other file.
  ClaimedFile(const std::string& path, uint64_t run);
  ~ClaimedFile() { close(); }
  ClaimedFile(const ClaimedFile&) = delete;
  ClaimedFile& operator=(const ClaimedFile&) = delete;

  const std::string& path() const { return path_; }
  /// Earlier than that of every process that has found the name taken.
  uint64_t claimed_ns() const { return claimed_ns_; }

  /// Negative if the program has closed it: the number may be another file's now. Signal-safe.
  int descriptor() const;
  /// False once the file has been removed, renamed or replaced.
  bool is_at_its_path() const;
  bool is_shorter_than(uint64_t size);

  // These return an errno, or zero. They raise no SIGXFSZ.
  /// Takes disk space for zero bytes at the file's end.
  int reserve(uint64_t offset, uint64_t size);
  int write(uint64_t offset, std::string_view bytes);

  void remove() const;
  void close();

 private:
  enum class Attempt { kClaimed, kInUse, kChanged };

  Attempt attempt(uint64_t run);
  void replace();
  void hold(int descriptor);
  bool is_same(const struct stat& status) const;
  /// Opens the file again if the program has closed it.
  int usable_descriptor();

  std::string path_;
  uint64_t claimed_ns_ = now_ns();
  std::atomic<int> descriptor_{-1};
  struct stat status_ {};
};

}  // namespace cudaguard::log
