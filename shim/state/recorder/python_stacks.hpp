// Captures Python stacks and gives each distinct one an id in the log.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>

#include "shim/base/interned.hpp"
#include "shim/base/locks.hpp"
#include "shim/log/dictionary.hpp"
#include "shim/state/python/frames.hpp"

namespace cudaguard {

/// Thread-safe.
class PythonStacks {
 public:
  using Warn = std::function<void(const std::string&)>;

  PythonStacks(log::RecordWriter& writer, log::Dictionary& dictionary, Warn warn)
      : writer_(writer), dictionary_(dictionary), warn_(std::move(warn)) {}

  /// Until this is called, once, there are no Python stacks.
  void use(const python::Interpreter& interpreter);

  bool is_finalizing() const {
    return interpreter_.is_finalizing && interpreter_.is_finalizing() != 0;
  }

  /// No id if the calling thread runs no Python code.
  log::PythonStackId capture();

 private:
  enum class Trust { kUnchecked, kChecked, kNone };

  /// A code object can be freed, and another made at its address, so all of it is compared.
  struct KnownCode {
    std::string function;
    std::string file;
    int first_line = 0;
    std::string line_table;
    log::FunctionId id{};
    std::unordered_map<int, uint32_t> lines;  ///< By instruction.
  };

  void drop_old_ids();
  bool is_trusted(const void* thread_state);
  void give_up(const std::string& reason);
  log::PythonStackId intern(std::span<const python::Frame> frames);
  KnownCode& known_code(const python::Frame& frame);
  log::FunctionId add_function(const python::Code& code);

  log::RecordWriter& writer_;
  log::Dictionary& dictionary_;
  Warn warn_;
  python::Interpreter interpreter_;
  std::optional<python::FrameReader> reader_;
  std::atomic<Trust> trust_{Trust::kNone};
  FastMutex mutex_;
  std::unordered_map<const void*, KnownCode> codes_;
  uint64_t cells_seen_ = 0;
  uint64_t id_generation_ = 0;
  uint32_t function_count_ = 0;
  uint32_t stack_count_ = 0;
  Interned<log::FunctionId> functions_;
  Interned<log::PythonStackId> stacks_;
  /// By the addresses of their code, for as long as none of that has been freed.
  Interned<log::PythonStackId> by_raw_frames_;
  std::optional<bool> watches_code_;
};

}  // namespace cudaguard
