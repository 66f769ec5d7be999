// Takes known findings out of a report, and counts them.
#pragma once

#include "common/format/suppressions.hpp"
#include "tools/report/diagnose/finding.hpp"

namespace cudaguard::report {

class Suppressor {
 public:
  /// With a process, the rules hold for it alone.
  void add(const std::string& path, const std::vector<Suppression>& rules,
           const ProcessLog* process = nullptr);
  /// Those that the process was started with. The shim has warned of their bad lines.
  void add_recorded(const ProcessLog& process);

  /// The first rule that fits gets the hits. A hidden sticky error has killed its context all the
  /// same, so it leaves a note; those notes' texts are returned too.
  std::vector<std::string> apply(Report& report);

 private:
  struct Rule {
    Suppression suppression;
    const ProcessLog* process;
    size_t tally;
  };

  /// Null if no rule fits.
  template <class Subject>
  Suppressed* tally_for(const Subject& subject, std::string_view kind, uint32_t pid);

  std::vector<Rule> rules_;
  /// The processes of one job share the tallies of their file.
  std::vector<Suppressed> tallies_;
  std::map<std::tuple<std::string, uint32_t, std::string>, size_t> tally_of_line_;
};

/// For the end of a run: the rules that hid something. Empty if none did.
std::string render_hits(const std::vector<Suppressed>& rules);

}  // namespace cudaguard::report
