#include "tools/report/diagnose/ranks.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

#include "tools/report/diagnose/wording.hpp"

namespace cudaguard::report {
namespace {

constexpr uint64_t kSecond = 1'000'000'000;
/// For the age of a log's sign of life, and the clocks of different hosts.
constexpr uint64_t kSlack = 2 * kSecond;
/// A slow rank may start CUDA this long after another has failed.
constexpr uint64_t kLatestStart = 60 * kSecond;
constexpr size_t kMostRanksNamed = 16;

/// A process that still runs has not ended well either.
bool ended_well(const ProcessLog& log) { return log.has(log::kExited) && !log.has(log::kFailed); }

bool is_failure(const Finding& finding) {
  const log::Cause cause = finding.incident.cause;
  return finding.error || ((cause == log::Cause::kBadTransfer || cause == log::Cause::kBadFree) &&
                           !ended_well(*finding.process));
}

/// A folder may hold several runs of one job, so a peer must also have been there at the time.
std::vector<Process*> peers_of(Report& report, const ProcessLog& own, uint64_t time_ns) {
  std::map<uint32_t, Process*> peers;
  for (Process& process : report.processes) {
    const ProcessLog& log = *process.log;
    if (!log.rank || log.rank->job != own.rank->job ||
        log.rank->record.ranks != own.rank->record.ranks ||
        log.rank->record.rank == own.rank->record.rank || process.fate != Fate::kUntold) {
      continue;
    }
    const uint64_t grace = log.header.run == own.header.run ? kLatestStart : kSlack;
    const uint64_t alive_ns = std::max(log.header.alive_ns, log.header.started_ns);
    if (log.header.started_ns <= time_ns + grace && alive_ns + kSlack >= time_ns)
      peers.emplace(log.rank->record.rank, &process);
  }
  std::vector<Process*> list;
  for (const auto& [rank, process] : peers) list.push_back(process);
  return list;
}

std::string ranks_in_words(const std::vector<uint32_t>& ranks) {
  if (ranks.size() > kMostRanksNamed) return counted(ranks.size(), "rank");
  return fmt::format("rank{} {}", ranks.size() == 1 ? "" : "s", fmt::join(ranks, ", "));
}

/// A fault in a kernel of the rank's own is not explained by another's death.
Fate judge_peer(Report& report, const ProcessLog& peer, uint32_t first) {
  Fate fate = ended_well(peer) ? Fate::kUntold : Fate::kVictim;
  for (Finding& finding : report.findings) {
    if (finding.process != &peer) continue;
    const bool follows =
        finding.kind == Kind::kHang ||
        (finding.error && (!finding.operation || is_collective(*finding.operation)));
    if (follows) {
      finding.victim_of = first;
      finding.next_step = fmt::format("look at rank {}, which failed first.", first);
    }
    if (follows && fate == Fate::kUntold) fate = Fate::kVictim;
    if (!follows && is_failure(finding)) fate = Fate::kFailedLater;
  }
  return fate;
}

void blame(Report& report, Process& first, const std::vector<Process*>& peers,
           const std::string& how) {
  const uint32_t rank = first.log->rank->record.rank;
  first.fate = Fate::kFailedFirst;
  std::vector<uint32_t> victims;
  std::vector<uint32_t> later;
  bool has_other_host = false;
  for (Process* peer : peers) {
    peer->fate = judge_peer(report, *peer->log, rank);
    if (peer->fate == Fate::kUntold) continue;
    (peer->fate == Fate::kVictim ? victims : later).push_back(peer->log->rank->record.rank);
    has_other_host |=
        peer->fate == Fate::kFailedLater && peer->log->rank->host != first.log->rank->host;
  }
  std::string text =
      fmt::format("rank {} failed first, on {}: {}", rank, first.log->rank->host, how);
  if (!victims.empty())
    text += fmt::format("; {} {}", ranks_in_words(victims),
                        victims.size() == 1 ? "is its victim" : "are its victims");
  if (!later.empty())
    text +=
        fmt::format("; {} failed later, by the same defect or as a victim", ranks_in_words(later));
  if (has_other_host) text += ". The order goes by each host's own clock";
  report.jobs.push_back(text);
}

/// Without a finding, one that ended badly well before all others.
void blame_early_end(Report& report, Process& process) {
  const ProcessLog& log = *process.log;
  const uint64_t end_ns = log.header.alive_ns;
  if (!log.rank || process.fate != Fate::kUntold || ended_well(log) || end_ns == 0) return;
  const auto hangs = [&](const Finding& one) {
    return one.process == &log && one.kind == Kind::kHang;
  };
  const std::vector<Process*> peers = peers_of(report, log, end_ns);
  const auto outlived_it = [&](const Process* peer) {
    return ended_well(*peer->log) || peer->log->header.alive_ns > end_ns + kSlack;
  };
  const auto suffered = [](const Process* peer) { return !ended_well(*peer->log); };
  if (std::ranges::none_of(report.findings, hangs) && std::ranges::all_of(peers, outlived_it) &&
      std::ranges::any_of(peers, suffered)) {
    blame(report, process, peers,
          log.has(log::kExited) ? "it exited with an error, but no CUDA fault"
                                : "it crashed or was killed, with no CUDA fault");
  }
}

}  // namespace

void judge_ranks(Report& report) {
  if (report.processes.size() < 2) return;
  for (const Finding& finding : report.findings) {
    const auto process = std::ranges::find(report.processes, finding.process, &Process::log);
    if (!finding.process->rank || !is_failure(finding) || process->fate != Fate::kUntold) continue;
    const std::string where = finding.operation && finding.operation->record.index != 0
                                  ? fmt::format(" in launch {}", finding.operation->record.index)
                                  : "";
    blame(report, *process, peers_of(report, *finding.process, finding.incident.time_ns),
          std::string(name_of(finding.kind)) + where);
  }
  for (Process& process : report.processes) blame_early_end(report, process);
  // A victim may well have given up before the cause came to light.
  std::stable_partition(report.findings.begin(), report.findings.end(),
                        [](const Finding& one) { return !one.victim_of; });
}

std::string process_label(const ProcessLog& log) {
  return log.rank ? fmt::format("rank {}", log.rank->record.rank)
                  : fmt::format("process {}", log.header.pid);
}

}  // namespace cudaguard::report
