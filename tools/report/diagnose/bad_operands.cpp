#include "tools/report/diagnose/bad_operands.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tools/report/diagnose/bad_calls.hpp"
#include "tools/report/diagnose/pointer_verdicts.hpp"
#include "tools/report/diagnose/sticky_errors.hpp"
#include "tools/report/diagnose/wording.hpp"

namespace cudaguard::report {
namespace {

using log::OperandRecord;

constexpr uint64_t kLongestPadding = 1024;

uint64_t as_size(OperandRecord::Offset bytes) {
  return static_cast<uint64_t>(std::clamp<OperandRecord::Offset>(bytes, 0, ~uint64_t{0}));
}

/// "C", "Aarray[3]"
std::string name_of(const Operand& operand) {
  const uint64_t entry = operand.record.entry;
  return entry == 0 ? operand.name : fmt::format("{}[{}]", operand.name, entry - 1);
}

/// "m = 16, k = 8, lda = 16"
std::string sizes_of(const Operand& operand) {
  const OperandRecord& record = operand.record;
  const std::array values = {record.length, record.lines, record.leading, record.batches,
                             record.stride};
  std::vector<std::string> sizes;
  for (size_t i = 0; i < (record.batches > 1 ? values.size() : 3); ++i) {
    if (!operand.size_names[i].empty())
      sizes.push_back(fmt::format("{} = {}", operand.size_names[i], values[i]));
  }
  return fmt::format("{}", fmt::join(sizes, ", "));
}

/// "it writes 1,024 bytes of C"
std::string action_on(const Operand& operand, uint64_t size) {
  const uint32_t flags = operand.record.flags;
  return fmt::format("it {} {} of {}",
                     (flags & log::kOperandIsScratch) != 0 ? "may write"
                     : (flags & log::kOperandWritten) != 0 ? "writes"
                                                           : "reads",
                     counted(size, "byte"), name_of(operand));
}

void explain_sizes(const Evidence& evidence, const Buffer& buffer, Finding& finding) {
  const Operand& operand = evidence.incident.operands[0];
  const OperandRecord& record = operand.record;
  const log::Extent& extent = finding.operation->extents[0];
  const bool ends_late = record.end() > record.room_end;
  finding.kind = Kind::kOutOfBounds;
  finding.buffer = buffer;
  finding.access->offset = static_cast<int64_t>(
      (ends_late ? first_byte_from(extent, record.room_end) : extent.address) - buffer.address);
  finding.operand->too_large = oversized_in(evidence.incident.operands);
  std::vector<std::string> given;
  std::vector<std::string> fitting;
  for (const Oversized& size : finding.operand->too_large) {
    given.push_back(fmt::format("{} = {}", size.name, size.value));
    fitting.push_back(fmt::format("{} = {}", size.name, size.most));
  }
  const std::string cause =
      given.empty()
          ? fmt::format("{} does not fit into its buffer", name_of(operand))
          : fmt::format("{} is too large for {}, which has room for {}", fmt::join(given, " or "),
                        name_of(operand), fmt::join(fitting, " or "));
  const uint64_t offset = record.address - buffer.address;
  finding.summary = fmt::format(
      "{}: {}{}, {} {} {} {}", cause, action_on(operand, finding.access->size),
      offset == 0 ? "" : " from offset " + grouped(offset), ends_late ? "ending" : "starting",
      counted(
          as_size(ends_late ? record.end() - record.room_end : record.room_start - record.start()),
          "byte"),
      ends_late ? "past the end of" : "before", named(buffer));
  const bool is_matrix = !operand.size_names[1].empty();
  finding.next_step =
      fmt::format("check the call's sizes ({}){} against the allocation.", sizes_of(operand),
                  is_matrix ? ", its transposes and its data types" : "");
}

void explain_pointer(const Evidence& evidence, const Pointer& pointer, Finding& finding) {
  const Operand& operand = evidence.incident.operands[0];
  const log::OperationRecord& at = finding.operation->record;
  const Verdict verdict = judge_pointer(pointer, at.device);
  finding.kind = verdict.kind;
  finding.buffer = pointer.buffer;
  finding.summary = name_of(operand) + " " + verdict.what;
  finding.next_step = verdict.advice;
  if (pointer.buffer && pointer.buffer->record)
    finding.access->offset = static_cast<int64_t>(pointer.address - pointer.buffer->address);
}

/// The pointer may have strayed from another buffer into the memory that the finding names.
void add_other_origin(const Evidence& evidence, const Pointer& pointer, Finding& finding) {
  const log::OperationRecord& at = finding.operation->record;
  if (!pointer.buffer || pointer.target == Target::kEndOfLive) return;
  const std::optional<log::BufferRecord>& own = pointer.buffer->record;
  const log::BufferRecord* below = evidence.live_below(pointer.address, at);
  const bool is_past_another =
      below && pointer.target == Target::kFreed &&
      (pointer.address == below->end() ||
       (below->allocated > own->freed && pointer.address - below->end() < kLongestPadding));
  const bool is_at_its_start = own && pointer.address == own->address;
  const log::BufferRecord* other = is_past_another ? below
                                   : is_at_its_start
                                       ? nullptr
                                       : wrapped_from(evidence, pointer.address, at).arena;
  if (!other) return;
  finding.certainty = Certainty::kSuspected;
  finding.suspects = {*pointer.buffer, evidence.describe(*other, at)};
  finding.summary += (is_past_another ? "; or else it points past the end of "
                                      : "; or else a 32-bit offset has overflowed in ") +
                     named(finding.suspects[1]);
}

}  // namespace

bool diagnose_operand(const Evidence& evidence, Finding& finding) {
  const Incident& incident = evidence.incident;
  if (incident.subjects.empty() || incident.subjects[0].extents().empty() ||
      incident.operands.empty())
    return false;
  const Operand& operand = incident.operands[0];
  const OperandRecord& record = operand.record;
  finding.operation = evidence.describe(incident.subjects[0]);
  finding.operand = BadOperand{name_of(operand)};
  finding.certainty = Certainty::kObserved;
  const log::Extent& extent = finding.operation->extents[0];
  finding.access = Access{extent.written != 0, extent.width * extent.rows * extent.slices};
  const log::OperationRecord& at = finding.operation->record;
  Pointer pointer{.address = record.address, .declared = true};
  evidence.classify(pointer, at);

  const bool is_stray = pointer.target == Target::kUnknown || pointer.target == Target::kLive ||
                        (pointer.target == Target::kHost && evidence.host_pointers_are_legal(at));
  if (pointer.target == Target::kLive && record.room_end != 0 && !record.fits()) {
    explain_sizes(evidence, *pointer.buffer, finding);
    add_other_origin(evidence, pointer, finding);
  } else if (is_stray) {
    finding.certainty = Certainty::kSuspected;
    explain_stray(evidence, record.address, action_on(operand, finding.access->size), finding);
  } else {
    explain_pointer(evidence, pointer, finding);
    add_other_origin(evidence, pointer, finding);
  }
  if (incident.record.error == 0) return true;
  finding.error = sticky_error(incident.record.error);
  finding.next_step += " Restart the process: its CUDA context is dead.";
  return true;
}

}  // namespace cudaguard::report
