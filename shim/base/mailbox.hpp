// Where reports go if a program wants to show them itself, as the pytest plugin and a notebook do:
// into the folder that CUDAGUARD_MAILBOX names, and not to stderr. Each message is one file, which
// appears whole, is named TIME-PID-NUMBER.KIND, and is removed by its reader.
#pragma once

#include <atomic>
#include <string_view>

namespace cudaguard {

enum class MessageKind {
  kFinding,
  kNote,
  kUnwatched,  ///< CUDA ran without the guard.
  kStarted,    ///< The process has started CUDA under the guard. It has no text.
};

/// The reader is a thread of this process. It is given a moment to show a finding, since the error
/// may end the process.
inline std::atomic<bool> awaits_reader{false};

bool has_mailbox();

/// False without a mailbox that can be written to.
bool post(MessageKind kind, std::string_view text);

}  // namespace cudaguard
