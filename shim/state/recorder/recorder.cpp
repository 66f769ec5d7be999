#include "shim/state/recorder/recorder.hpp"

#include "shim/base/messages.hpp"
#include "shim/base/thread_id.hpp"

namespace cudaguard {

log::Operation Recorder::describe(log::OperationType type, log::SymbolId symbol, int32_t device,
                                  CUstream stream) {
  log::Operation operation;
  log::OperationRecord& record = operation.record;
  record.stack = stacks_.capture();
  record.sequence = next_sequence();
  record.stream = reinterpret_cast<uint64_t>(stream);
  record.thread = thread_id();
  record.symbol = symbol;
  record.device = device;
  record.type = type;
  record.state = log::OperationState::kEntered;
  return operation;
}

std::pair<log::SymbolId, log::Dictionary::Hold> Recorder::add_symbol(std::string_view name,
                                                                     const Layout& layout) {
  const std::lock_guard lock(mutex_);
  log::SymbolRecord record{log::SymbolId{++symbol_count_}, log::SymbolRecord::kUnknownLayout};
  std::string tail;
  if (layout) {
    record.parameter_count = layout->size();
    tail = log::bytes_of(layout->data(), layout->size());
  }
  return {record.id, dictionary_.add(record.id, log::RecordView::of(record, tail.append(name)))};
}

log::SymbolId Recorder::call_symbol(const char* name) {
  const std::lock_guard lock(mutex_);
  log::SymbolId& id = call_symbols_[name];
  if (id != log::SymbolId{}) return id;
  id = log::SymbolId{++symbol_count_};
  // There are only so many calls, so they may have the very last room.
  writer_.append(
      log::RecordView::of(log::SymbolRecord{id, log::SymbolRecord::kUnknownLayout}, name),
      log::RecordWriter::Priority::kFatal);
  return id;
}

bool Recorder::note(const std::string& text) {
  const std::lock_guard lock(mutex_);
  if (!notes_.insert(text).second) return false;
  if (!add_essential(log::NoteRecord{now_ns()}, text)) count(log::Gap::kLostWarning);
  return true;
}

void Recorder::warn(const std::string& text) {
  if (note(text)) say(text);
}

}  // namespace cudaguard
