#include "shim/incidents/delivery.hpp"

#include <functional>
#include "shim/base/messages.hpp"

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

}  // namespace

std::optional<Judgement> deliver_incident(log::RecordWriter& writer,
                                          const log::IncidentRecord& incident) {
  std::optional<Judgement> judged =
      deliver([&](bool prints) { return print_incident(writer, incident.id, prints); });
  // Incidents are announced one at a time.
  if (judged && judged->has_findings && incident.cause == log::Cause::kDeviceError &&
      !first_fatal_report)
    first_fatal_report = new std::string(judged->text);
  return judged;
}

std::optional<Judgement> deliver_audit(log::RecordWriter& writer) {
  return deliver([&](bool prints) { return print_audit(writer, prints); });
}

std::string fatal_report() {
  const std::string* report = first_fatal_report;
  return report ? *report : "";
}

}  // namespace cudaguard
