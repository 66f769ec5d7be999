#include "shim/incidents/delivery.hpp"

#include <functional>
#include "shim/base/messages.hpp"
#include "shim/cuda/driver.hpp"

namespace cudaguard {
namespace {

using Print = std::function<std::optional<Judgement>(bool prints)>;

std::atomic<const std::string*> first_fatal_report{nullptr};

std::optional<Judgement> deliver(const Print& print) {
  if (!has_mailbox()) return print(true);
  std::optional<Judgement> judged = print(false);
  if (judged && !judged->text.empty() &&
      !post(judged->has_findings ? MessageKind::kFinding : MessageKind::kNote, judged->text))
    write_to_stderr(judged->text);
  return judged;
}

// Incidents are announced one at a time.
void keep_if_first(const std::optional<Judgement>& judged) {
  if (judged && judged->has_findings && !first_fatal_report)
    first_fatal_report = new std::string(judged->text);
}

}  // namespace

std::optional<Judgement> deliver_incident(log::RecordWriter& writer,
                                          const log::IncidentRecord& incident) {
  std::optional<Judgement> judged =
      deliver([&](bool prints) { return print_incident(writer, incident.id, prints); });
  if (is_sticky(static_cast<CUresult>(incident.error))) keep_if_first(judged);
  return judged;
}

bool keep_as_fatal_report(log::RecordWriter& writer, const log::IncidentRecord& incident) {
  const std::optional<Judgement> judged = print_incident(writer, incident.id, false);
  keep_if_first(judged);
  return !judged || judged->has_findings;
}

std::optional<Judgement> deliver_audit(log::RecordWriter& writer) {
  return deliver([&](bool prints) { return print_audit(writer, prints); });
}

std::string fatal_report() {
  const std::string* report = first_fatal_report;
  return report ? *report : "";
}

}  // namespace cudaguard
