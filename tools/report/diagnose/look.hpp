// Answers the shim's question, before a launch, of which data the kernel's addresses depend on.
#pragma once

#include "common/format/look.hpp"
#include "tools/report/read/record_reader.hpp"

namespace cudaguard::report {

/// At the launch of the log's last audit. Throws std::runtime_error if there is no answer.
Look look_at_launch(const ProcessLog& log);

}  // namespace cudaguard::report
