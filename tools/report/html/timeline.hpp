// The last operations of each stream of one process, in the order in which they were issued.
#pragma once

#include "tools/report/html/markup.hpp"
#include "tools/report/render/folding.hpp"
#include "tools/report/symbolize/symbolizer.hpp"

namespace cudaguard::report {

/// What led up to a finding is shown too, however early it was. Its row links to "finding-N",
/// where N counts the entries.
void write_timeline(Markup& page, const Process& process, const Report& report,
                    const std::vector<SameFindings>& entries, Symbolizer& symbolizer);

}  // namespace cudaguard::report
