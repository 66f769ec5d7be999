#include "shim/base/mailbox.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <functional>
#include <thread>

#include "shim/base/environment.hpp"
#include "shim/base/hidden_child.hpp"
#include "shim/base/messages.hpp"
#include "shim/base/program_stderr.hpp"
#include "shim/incidents/report_tool.hpp"

namespace cudaguard {
namespace {

using namespace std::chrono_literals;
using Print = std::function<std::optional<Judgement>(bool prints)>;

constexpr std::array kEndings = {".finding", ".note", ".unwatched", ".started"};

std::atomic<const std::string*> first_fatal_report{nullptr};

bool has_mailbox() { return mailbox_folder().starts_with('/'); }

void await_reader(const std::string& message) {
  const auto deadline = std::chrono::steady_clock::now() + 1s;
  while (access(message.c_str(), F_OK) == 0 && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(5ms);
}

std::optional<Judgement> deliver(const Print& print) {
  if (!has_mailbox()) return print(true);
  std::optional<Judgement> judged = print(false);
  if (judged && !judged->text.empty() &&
      !post(judged->has_findings ? MessageKind::kFinding : MessageKind::kNote, judged->text))
    write_to_stderr(judged->text);
  return judged;
}

}  // namespace

bool post(MessageKind kind, std::string_view text) {
  static std::atomic<uint32_t> count{0};
  if (!has_mailbox()) return false;
  const std::string draft = mailbox_folder() + '/' + std::to_string(log::now_ns()) + '-' +
                            std::to_string(getpid()) + '-' + std::to_string(++count);
  const std::string message = draft + kEndings.at(static_cast<size_t>(kind));
  const int error = with_spare_descriptors([&] {
    const int file = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0) return errno;
    const bool is_whole = write_harmlessly(file, text);
    close(file);
    return is_whole ? 0 : EIO;
  });
  if (error != 0 || std::rename(draft.c_str(), message.c_str()) != 0) {
    unlink(draft.c_str());
    return false;
  }
  if (kind == MessageKind::kFinding && awaits_reader) await_reader(message);
  return true;
}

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
