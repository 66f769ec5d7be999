// The addresses of a log. They never change, whether a file or plain memory is behind them.
#pragma once

#include <atomic>
#include <bitset>
#include <csignal>

#include "common/format/records.hpp"
#include "shim/log/claimed_file.hpp"

namespace cudaguard::log {

size_t page_size();

/// A forked child does not inherit it.
///
/// A store into a file's mapping raises SIGBUS if the file has been truncated, or if its file
/// system finds no room after all. A handler then puts plain memory there, and passes every other
/// SIGBUS on. So a thread that writes to the log must not block that signal.
class LogMemory {
 public:
  /// Plain memory at first. Throws std::system_error.
  LogMemory();
  ~LogMemory();
  LogMemory(const LogMemory&) = delete;
  LogMemory& operator=(const LogMemory&) = delete;

  char* base() const { return base_; }

  /// Before the first use. Returns an errno, or zero. The file must outlive this.
  int map(const ClaimedFile& file);
  /// Puts zeroed, plain memory behind all from `offset` on, which is a multiple of the page size.
  bool leave_file_from(size_t offset);
  /// The same for all of it, once.
  bool leave_file();

  /// Whether the handler has parted a page from the file, with its contents.
  bool has_rescued_pages() const { return has_rescued_pages_; }

  void forget_after_fork();

 private:
  static void on_bus_error(int signal, siginfo_t* info, void* context);
  bool rescue(size_t offset);
  bool copy_page(size_t offset);

  char* base_;
  const ClaimedFile* file_ = nullptr;
  std::atomic<bool> has_rescued_pages_{false};
  std::atomic_flag busy_;  ///< Guards the rest. A signal handler cannot take a mutex.
  bool has_left_file_ = false;
  std::bitset<kLargestFile / 4096> rescued_;
};

}  // namespace cudaguard::log
