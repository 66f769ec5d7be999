// Brings a finding's report to the user: to the mailbox if there is one, and else to stderr.
#pragma once

#include "shim/incidents/report_tool.hpp"

namespace cudaguard {

/// These are print_incident() and print_audit(), with the text sent where it belongs.
std::optional<Judgement> deliver_incident(log::RecordWriter& writer,
                                          const log::IncidentRecord& incident);
std::optional<Judgement> deliver_audit(log::RecordWriter& writer);

/// For an incident that has been delivered, and has since led to a device error. It prints nothing.
/// Returns false if the incident is suppressed.
bool keep_as_fatal_report(log::RecordWriter& writer, const log::IncidentRecord& incident);

/// The report of the first device error that was delivered, or nothing.
std::string fatal_report();

}  // namespace cudaguard
