// Where reports go if a program wants to show them itself, as the pytest plugin and a notebook do:
// into the folder that CUDAGUARD_MAILBOX names, and not to stderr. Each message is one file, which
// appears whole, is named TIME-PID-NUMBER.KIND, and is removed by its reader.
#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "shim/log/record_writer.hpp"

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

/// False without a mailbox that can be written to.
bool post(MessageKind kind, std::string_view text);

/// What cudaguard-report has made of an incident or an audit.
struct Judgement {
  bool has_findings = false;  ///< Not so for a warning, or a finding that is suppressed.
  std::string text;
};

/// As print_incident() and print_audit(), but to the mailbox if there is one.
std::optional<Judgement> deliver_incident(log::RecordWriter& writer,
                                          const log::IncidentRecord& incident);
std::optional<Judgement> deliver_audit(log::RecordWriter& writer);

/// The report of the first device error that was delivered, or nothing.
std::string fatal_report();

}  // namespace cudaguard
