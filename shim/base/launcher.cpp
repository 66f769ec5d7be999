#include "shim/base/launcher.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "shim/base/clock.hpp"
#include "shim/base/environment.hpp"
#include "shim/base/messages.hpp"

namespace cudaguard {
namespace {

/// For good. Null if that fails.
template <class Part>
Part* map_part(int board, off_t offset) {
  const off_t lead = offset % getpagesize();
  void* start =
      mmap(nullptr, lead + sizeof(Part), PROT_READ | PROT_WRITE, MAP_SHARED, board, offset - lead);
  return start == MAP_FAILED ? nullptr : reinterpret_cast<Part*>(static_cast<char*>(start) + lead);
}

/// The board is sparse, and a store into a hole on a full disk would raise SIGBUS.
RunSlot* take_slot(int board, RunHead& head) {
  const auto offset =
      static_cast<off_t>(sizeof head + std::atomic_ref(head.slots_taken)++ * sizeof(RunSlot));
  const bool has_room = offset + off_t{sizeof(RunSlot)} <= lseek(board, 0, SEEK_END) &&
                        fallocate(board, FALLOC_FL_KEEP_SIZE, offset, sizeof(RunSlot)) == 0;
  return has_room ? map_part<RunSlot>(board, offset) : nullptr;
}

}  // namespace

Launcher& Launcher::get() {
  static Launcher launcher;
  return launcher;
}

Launcher::Launcher() {
  const std::string path = own_variable(kRunVariable);
  if (path.empty()) return;
  const int board = open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  const bool is_whole = board >= 0 && lseek(board, 0, SEEK_END) >= off_t{sizeof(RunHead)};
  if (RunHead* head = is_whole ? map_part<RunHead>(board, 0) : nullptr) {
    slot_ = take_slot(board, *head);
    is_shared_ = !slot_;
    if (is_shared_) slot_ = &head->shared_slot;
    add(&RunSlot::processes);
  } else if (errno != ENOENT) {  // Else the launcher has ended.
    say("cannot reach cudaguard run through " + path + ": " + std::strerror(errno) +
        ". Its summary and exit status will leave this process out");
  }
  if (board >= 0) close(board);
}

void Launcher::add(uint32_t RunSlot::*counter, int32_t amount) {
  if (slot_) std::atomic_ref(slot_->*counter) += amount;
}

void Launcher::set_log(const std::string& path) {
  if (slot_ && !is_shared_) store_text(slot_->log, path);
}

void Launcher::set_verdict(const std::string& verdict) {
  uint64_t none = 0;
  if (slot_ && std::atomic_ref(slot_->first_finding_ns).compare_exchange_strong(none, now_ns()))
    store_text(slot_->verdict, verdict);
}

}  // namespace cudaguard
