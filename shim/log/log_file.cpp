#include "shim/log/log_file.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <stdexcept>
#include <utility>

#include "shim/base/locks.hpp"
#include "shim/base/messages.hpp"

namespace cudaguard::log {
namespace {

/// The current folder may have been removed.
std::string absolute_if_possible(const std::string& path) {
  std::error_code error;
  const std::string whole = std::filesystem::absolute(path, error);
  return error ? path : whole;
}

}  // namespace

LogFile::LogFile(const std::string& path, uint64_t run) : path_(absolute_if_possible(path)) {
  first_header_ = {.magic = kMagic,
                   .version = kVersion,
                   .header_size = sizeof(FileHeader),
                   .file_size = size_,
                   .run = run,
                   .started_ns = now_ns(),
                   .pid = static_cast<uint32_t>(getpid())};
  try {
    open();
  } catch (const std::runtime_error& error) {
    if (file_) file_->remove();
    file_.reset();
    warn_unwritable(error.what());
  }
  header() = first_header_;
}

void LogFile::open() {
  file_.emplace(path_, first_header_.run);
  if (const int error = file_->reserve(0, kSmallestFile))
    throw std::runtime_error(std::strerror(error));
  path_ = file_->path();
  first_header_.started_ns = file_->claimed_ns();
  if (const int error = memory_.map(*file_)) {
    warn("cannot map the log " + path_ + ": " + std::strerror(error) +
         ". It is written only at a finding and at exit");
  } else {
    mapped_ = kSmallestFile;
    spills_ = false;
  }
}

std::string LogFile::path() const {
  const std::lock_guard lock(mutex_);
  return path_;
}

// The log ends with a page, so that it can go on in memory from there.
size_t LogFile::fitted(size_t size) const {
  const std::lock_guard lock(mutex_);
  return size + (page_size() - (size_ + size) % page_size()) % page_size();
}

char* LogFile::grow(size_t size) {
  const std::lock_guard lock(mutex_);
  if (size_ + size > kLargestFile) return nullptr;
  if (check() && !spills_ && size_ + size > mapped_) {
    // Reserving would fill up a file that has been cut short, and so hide that.
    if (file_->is_shorter_than(mapped_)) {
      lose();
    } else if (const int error = file_->reserve(mapped_, size_ + size - mapped_)) {
      warn_unwritable(std::strerror(error));
      if (!memory_.leave_file_from(mapped_)) return nullptr;
      spills_ = true;
    } else {
      mapped_ = size_ + size;
    }
  }
  return memory_.base() + std::exchange(size_, size_ + size);
}

std::string_view LogFile::chunks() const {
  const std::lock_guard lock(mutex_);
  return std::string_view(memory_.base(), size_).substr(sizeof(FileHeader));
}

bool LogFile::is_lost() {
  const std::lock_guard lock(mutex_);
  return !check();
}

/// Notices what has happened to the file behind the shim's back. False if the log is lost.
bool LogFile::check() {
  if (!lost_ && !looks_intact()) lose();
  if (!lost_ && memory_.has_rescued_pages()) warn_unwritable("the file system refused a page");
  return !lost_;
}

void LogFile::lose() {
  if (!memory_.leave_file()) throw std::runtime_error("no memory for the log");
  lost_ = true;
  header() = first_header_;
  has_warned_ = false;
  warn("the log " + path_ +
       " has been truncated or overwritten. From now on a finding gets only one line");
}

bool LogFile::save() {
  const std::lock_guard lock(mutex_);
  if (check() && mapped_ > 0 && file_->is_shorter_than(mapped_)) lose();
  if (lost_ || removed_) return false;
  if (!file_) return claim_late();
  const bool is_whole = write_out() && !memory_.has_rescued_pages();
  if (file_->is_at_its_path()) return is_whole;
  warn("the log " + path_ + " has been removed or renamed. Findings are still printed");
  return false;
}

/// The folder may have been made since the start, or the disk cleared.
bool LogFile::claim_late() {
  try {
    file_.emplace(path_, first_header_.run);
  } catch (const std::runtime_error&) {
    return false;  // The user has been told.
  }
  if (write_out()) {
    path_ = file_->path();
    return true;
  }
  file_->remove();
  file_.reset();
  return false;
}

bool LogFile::write_out() {
  if (!spills_ || size_ <= mapped_) return true;
  const int error = file_->write(mapped_, {memory_.base() + mapped_, size_ - mapped_});
  if (error != 0) warn_unwritable(std::strerror(error));
  return error == 0;
}

bool LogFile::flush() {
  if (!save()) return false;
  std::unique_lock lock(mutex_);
  const size_t mapped = mapped_;
  const int descriptor = spills_ ? file_->descriptor() : -1;
  lock.unlock();  // Other threads go on launching.
  // A network file system may only now find that it is full. EINVAL: there is nothing to wait for.
  if ((msync(memory_.base(), mapped, MS_SYNC) == 0 && (descriptor < 0 || fsync(descriptor) == 0)) ||
      errno == EINVAL) {
    return true;
  }
  const std::string reason = std::strerror(errno);
  lock.lock();
  warn_unwritable(reason);
  return false;
}

void LogFile::warn(const std::string& text) {
  if (std::exchange(has_warned_, true)) return;
  warning_ = text;
  say(text);
}

void LogFile::warn_unwritable(const std::string& reason) {
  if (has_warned_) return;
  warn("cannot write the log " + path_ + ": " + reason +
       ". It is kept in memory, and findings are still printed");
}

std::optional<std::string> LogFile::take_warning() {
  const std::lock_guard lock(mutex_);
  return std::exchange(warning_, std::nullopt);
}

void LogFile::remove() {
  if (!lock_if_soon_free(mutex_)) return;
  const std::lock_guard lock(mutex_, std::adopt_lock);
  // A file that was overwritten is somebody else's.
  if (file_ && !lost_ && looks_intact()) file_->remove();
  removed_ = true;
}

// Without the lock, which a thread that the child does not have may hold.
void LogFile::close_after_fork() {
  if (file_) file_->close();
  memory_.forget_after_fork();
}

}  // namespace cudaguard::log
