// Which findings and processes of a report say the same, so that a job of many ranks reads as one.
#pragma once

#include "tools/report/diagnose/finding.hpp"

namespace cudaguard::report {

/// One defect, as different processes met it. The earliest is first.
using SameFindings = std::vector<const Finding*>;
using SameProcesses = std::vector<const Process*>;

/// Each finding once, in the report's order of the first of each group.
std::vector<SameFindings> fold_findings(const Report& report);
/// Each process once. In a report of only a few, each stands alone.
std::vector<SameProcesses> fold_processes(const Report& report);

/// The member whose advice cures the others too: the one with the greatest bad value.
const Finding& worst_of(const SameFindings& findings);

/// "ranks 0 to 3, 7", "processes 4211, 4213". A long list is cut short.
std::string list_of(const std::vector<const ProcessLog*>& logs);

}  // namespace cudaguard::report
