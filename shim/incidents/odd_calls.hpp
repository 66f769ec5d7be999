// The recent calls to closed libraries that had a wrong or doubtful operand. A fault or a damaged
// redzone in one of their launches is put down to the call.
#pragma once

#include <deque>
#include <mutex>

#include "common/format/operand_record.hpp"
#include "shim/device/contexts.hpp"
#include "shim/log/dictionary.hpp"

namespace cudaguard {

struct OddCall {
  log::Operation operation;
  log::Dictionary::Hold stack_hold;
  std::shared_ptr<const Context> context;
  log::OperandRecord offender;
  const char* offender_name = "";                     ///< A string literal.
  std::string operands;                               ///< Their records.
  std::atomic<log::Sequence> end{~log::Sequence{0}};  ///< When it returned.
  /// Its finding, once there is one in the log.
  std::atomic<log::IncidentRecord*> incident{nullptr};

  /// Whether the library made this operation during the call. A graph's node does not tell which
  /// thread captured it.
  bool has_made(const log::OperationRecord& other) const {
    const log::Sequence made = other.node != 0 ? other.captured : other.sequence;
    return made > operation.record.sequence && made < end &&
           (other.node != 0 || other.thread == operation.record.thread);
  }
};

/// Thread-safe.
class OddCalls {
 public:
  void add(std::shared_ptr<OddCall> call) {
    const std::lock_guard lock(mutex_);
    if (calls_.size() == kMostKept) calls_.pop_back();
    calls_.push_front(std::move(call));
  }

  /// Null if none of them has made it.
  std::shared_ptr<OddCall> maker_of(const log::OperationRecord& operation) const {
    const std::lock_guard lock(mutex_);
    const auto found =
        std::ranges::find_if(calls_, [&](const auto& call) { return call->has_made(operation); });
    return found == calls_.end() ? nullptr : *found;
  }

  /// Whether it is the work of a call that has a finding.
  bool explain(const log::OperationRecord& operation) const {
    const std::shared_ptr<OddCall> call = maker_of(operation);
    return call && call->incident;
  }

 private:
  static constexpr size_t kMostKept = 4096;

  mutable std::mutex mutex_;
  std::deque<std::shared_ptr<OddCall>> calls_;  ///< The latest first.
};

}  // namespace cudaguard
