#include "tools/report/suppress/suppress.hpp"

#include <fmt/format.h>

#include "tools/report/diagnose/wording.hpp"
#include "tools/report/render/operation_words.hpp"
#include "tools/report/render/page.hpp"
#include "tools/report/suppress/names.hpp"

namespace cudaguard::report {
namespace {

bool fits(const Suppression& rule, const std::vector<Alternatives>& subjects) {
  const auto fits_names = [&](const Names& names) {
    return std::any_of(names.begin(), names.end(),
                       [&](const std::string& name) { return rule.matches(name); });
  };
  // A bare `*` needs no name to go by.
  return rule.matches("") ||
         std::any_of(subjects.begin(), subjects.end(), [&](const Alternatives& all) {
           return !all.empty() && std::all_of(all.begin(), all.end(), fits_names);
         });
}

std::string dead_context_note(const Finding& finding, const Suppressed& rule) {
  const std::string place = !finding.operation ? ""
                            : finding.candidates.empty()
                                ? " in " + headline(*finding.operation, false)
                                : ", perhaps in " + headline(*finding.operation, false);
  return fmt::format(
      "suppressed by {2} ({3}:{4}): {0}{1}. Its error {5} has killed the CUDA context all the same",
      name_of(finding.kind), place, rule.rule, rule.file, rule.line, finding.error->code);
}

}  // namespace

void Suppressor::add(const std::string& path, const std::vector<Suppression>& rules,
                     const ProcessLog* process) {
  for (const Suppression& one : rules) {
    const std::string text = one.kind + ":" + one.pattern;
    const auto [known, is_new] =
        tally_of_line_.try_emplace({path, one.line, text}, tallies_.size());
    if (is_new) tallies_.push_back({text, path, one.line});
    rules_.push_back({one, process, known->second});
  }
}

void Suppressor::add_recorded(const ProcessLog& process) {
  if (const std::optional<SuppressionFile>& file = process.suppressions)
    add(file->path, parse_suppressions(file->text, file->path).rules, &process);
}

template <class Subject>
Suppressed* Suppressor::tally_for(const Subject& subject, std::string_view kind, uint32_t pid) {
  std::optional<std::vector<Alternatives>> names;
  for (const auto& [rule, process, tally] : rules_) {
    if (rule.kind != kind && rule.kind != Suppression::kAnyKind) continue;
    if (process && process->header.pid != pid) continue;
    // Processes on different hosts may share a pid.
    if constexpr (std::is_same_v<Subject, Finding>) {
      if (process && process != subject.process) continue;
    }
    if (!names) names = names_in(subject);
    if (fits(rule, *names)) return &tallies_[tally];
  }
  return nullptr;
}

std::vector<std::string> Suppressor::apply(Report& report) {
  std::erase_if(report.notes, [&](const Note& note) {
    Suppressed* tally =
        note.is_incident ? tally_for(note, Suppression::kNoteKind, note.pid) : nullptr;
    if (tally) tally->hits += note.count;
    return tally != nullptr;
  });
  std::vector<std::string> warnings;
  std::erase_if(report.findings, [&](const Finding& finding) {
    const uint32_t pid = finding.process->header.pid;
    Suppressed* tally = tally_for(finding, name_of(finding.kind), pid);
    if (!tally) return false;
    tally->hits += std::max<uint64_t>(finding.incident.count, 1);
    if (finding.error) {
      warnings.push_back(dead_context_note(finding, *tally));
      report.notes.push_back({warnings.back(), pid});
    }
    return true;
  });
  report.suppressed = tallies_;
  return warnings;
}

std::string render_hits(const std::vector<Suppressed>& rules) {
  Page page(false);
  for (const Suppressed& one : rules) {
    if (one.hits == 0) continue;
    if (page.text().empty()) page.line("cudaguard: suppressed by " + one.file);
    page.row(counted(one.hits, "time"), fmt::format("{}  (line {})", one.rule, one.line));
  }
  return page.text();
}

}  // namespace cudaguard::report
