// This process's log: a mapped file where that is possible, and memory where it is not.
#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "shim/log/log_memory.hpp"

namespace cudaguard::log {

/// The mapping is shared, so what is stored in it outlives `kill -9`. Disk space is reserved before
/// it is used. Whatever goes wrong with the file, the user is warned once, the log goes on in
/// memory, and all pointers into it stay valid. Thread-safe.
class LogFile {
 public:
  /// What the disk must have room for at the start.
  static constexpr size_t kSmallestFile = 192U << 10;

  /// Claims `path` as ClaimedFile does. Throws std::runtime_error only if there is no memory.
  LogFile(const std::string& path, uint64_t run);

  /// Absolute. There may be no such file.
  std::string path() const;
  FileHeader& header() const { return *reinterpret_cast<FileHeader*>(memory_.base()); }
  const FileHeader& first_header() const { return first_header_; }

  /// The least size, from `size` on, that grow() takes next.
  size_t fitted(size_t size) const;
  /// Adds `size` zero bytes to the log and returns them, or null past its largest size.
  char* grow(size_t size);
  /// All that follows the header.
  std::string_view chunks() const;

  /// False if something else has truncated or overwritten the file. It makes no system call.
  bool looks_intact() const { return header().started_ns == first_header_.started_ns; }
  /// Whether that has ever happened. What had been written then reads as zero.
  bool is_lost();

  /// Writes out what is only in memory. Returns whether the file at path() now has the whole log.
  bool save();
  /// The same, and waits for the disk, so that other hosts and a crashed one have it too.
  bool flush();

  /// What the user has been told of the file, once.
  std::optional<std::string> take_warning();

  /// A signal handler may call it.
  void remove();

  /// For a forked child, which must not keep its parent's lock. The mapping is not inherited.
  void close_after_fork();

 private:
  void open();
  bool claim_late();
  bool check();
  void lose();
  bool write_out();
  void warn(const std::string& text);
  void warn_unwritable(const std::string& reason);

  mutable std::mutex mutex_;
  std::string path_;
  std::optional<ClaimedFile> file_;
  LogMemory memory_;
  FileHeader first_header_{};
  size_t size_ = sizeof(FileHeader);
  size_t mapped_ = 0;   ///< How many bytes are the file's own, with their space reserved.
  bool spills_ = true;  ///< What lies behind those is plain memory.
  bool lost_ = false;
  bool removed_ = false;
  bool has_warned_ = false;
  std::optional<std::string> warning_;
};

}  // namespace cudaguard::log
