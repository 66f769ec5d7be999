// The log and the tables that feed it, shared by all parts of the guard.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "shim/cuda/calls.hpp"
#include "shim/device/staging_buffer.hpp"
#include "shim/log/record_writer.hpp"
#include "shim/state/memory/quarantine.hpp"
#include "shim/state/memory/shadow_map.hpp"
#include "shim/state/recorder/stack_table.hpp"

namespace cudaguard {

uint32_t thread_id();

/// Thread-safe.
class Recorder {
 public:
  using Layout = std::optional<std::vector<log::Parameter>>;

  Recorder(const std::string& log_path, uint64_t run, Unwinder unwinder, bool keeps_uses)
      : writer_(log_path, run),
        dictionary_(writer_),
        stacks_(writer_, dictionary_, unwinder, [this](const std::string& text) { warn(text); }),
        buffers_(writer_),
        tensors_(writer_),
        keeps_uses_(keeps_uses) {}

  log::RecordWriter& writer() { return writer_; }
  log::Dictionary& dictionary() { return dictionary_; }
  /// A check was skipped, or evidence dropped.
  void count(log::Gap gap, uint64_t times = 1) { writer_.count(gap, times); }
  StackTable& stacks() { return stacks_; }
  /// The driver's buffers, and the pieces of them that PyTorch has handed out.
  ShadowMap& buffers() { return buffers_; }
  ShadowMap& tensors() { return tensors_; }
  ShadowMap& map_of(const log::BufferRecord& buffer) {
    return buffer.kind == log::BufferKind::kTensor ? tensors_ : buffers_;
  }
  /// The finest live one that holds this byte. The rest of a segment belongs to none.
  ShadowMap::Ref finest_at(uint64_t address) const;

  Quarantine& quarantine() { return quarantine_; }
  /// As the driver sees it: a live buffer with its padding, or one in quarantine.
  ShadowMap::Ref allocation_at(uint64_t address) const;

  /// For a new buffer.
  std::shared_ptr<BufferUses> new_uses() const;
  /// Counts the launches whose arguments do not tell what they write: graphs, and collectives.
  std::atomic<uint64_t> unseen_writes{0};
  /// Rises with each operation that may have overwritten zones without being wrong.
  std::atomic<uint64_t> zone_epoch{1};
  std::atomic<int> open_captures{0};
  /// The shim's reads of device memory are the uses of this, and frees are its events.
  Exclusion reads_and_frees{2 * StagingBuffer::kLongestCopy};
  StagingBuffers staging_buffers;
  /// Call it between recording a free and letting the memory go.
  void keep_off(uint64_t address, uint64_t size) {
    reads_and_frees.let_uses_end();
    staging_buffers.withdraw(address, size);
  }
  /// Told of each free of a buffer that `is_in_graph`, once it is recorded.
  std::function<void(const log::BufferRecord&)> on_free_in_graph;

  log::Sequence next_sequence() { return ++sequence_; }

  /// An operation that the calling thread is about to do, with its stack and place in time.
  log::Operation describe(log::OperationType type, log::SymbolId symbol, int32_t device,
                          CUstream stream);

  /// A finding can name the symbol for as long as the hold is kept.
  std::pair<log::SymbolId, log::Dictionary::Hold> add_symbol(std::string_view name,
                                                             const Layout& layout);
  /// The id of a driver call's name, which is a string literal.
  log::SymbolId call_symbol(const char* name);

  template <class Record>
  void* add_essential(const Record& record, std::string_view tail) {
    return writer_.append(log::RecordView::of(record, tail),
                          log::RecordWriter::Priority::kEssential);
  }

  /// For a record that follows an incident. False without room.
  template <class Record>
  bool add_values(const Record& record, std::string_view tail = {}) {
    const auto view = log::RecordView::of(record, tail);
    if (!writer_.append_values(view)) return false;
    dictionary_.write_for(view, log::RecordWriter::kRoomLeftByValues);
    return true;
  }

  /// Keeps a text for the report, once. Returns whether it is new.
  bool note(const std::string& text);
  /// Also says it now.
  void warn(const std::string& text);

 private:
  log::RecordWriter writer_;
  log::Dictionary dictionary_;
  StackTable stacks_;
  ShadowMap buffers_;
  ShadowMap tensors_;
  Quarantine quarantine_;
  bool keeps_uses_;
  std::atomic<log::Sequence> sequence_{0};
  std::mutex mutex_;
  uint32_t symbol_count_ = 0;
  std::map<const char*, log::SymbolId> call_symbols_;
  std::set<std::string> notes_;
};

}  // namespace cudaguard
