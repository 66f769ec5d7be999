// What is known of each kernel: its name, where its parameters lie, how often it was launched.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "shim/base/locks.hpp"
#include "shim/cuda/driver.hpp"
#include "shim/frameworks/torch/checked_kernels.hpp"
#include "shim/state/kernels/pointer_words.hpp"
#include "shim/state/kernels/wait_policy.hpp"
#include "shim/state/recorder/recorder.hpp"

namespace cudaguard {

/// An aligned word of a kernel's arguments.
struct ArgumentWord {
  uint32_t offset = 0;
  uint32_t parameter = 0;
  /// Not so in large structs and most of PyTorch's, whose unused parts hold stale pointers.
  bool is_meant = true;
};

struct Kernel {
  std::string name;
  Recorder::Layout layout;
  log::SymbolId symbol{};
  log::Dictionary::Hold symbol_hold;
  std::atomic<uint64_t> launches{0};
  WaitPolicy policy;
  bool is_collective = false;
  /// It spins until the host has queued more work behind it.
  bool waits_for_host = false;
  KernelTypes types;
  torch::CheckedKernel torch;
  uint32_t argument_bytes = 0;
  std::vector<ArgumentWord> words;

  /// Visits the words that could be addresses. Without a layout, all are of parameter 0.
  template <class Visit>
  void for_each_pointer(std::string_view arguments, Visit visit) const {
    if (!layout) {
      return for_each_pointer_word(arguments, [&](uint64_t word) { visit(word, ArgumentWord{}); });
    }
    for (const ArgumentWord& place : words) {
      uint64_t word = 0;
      if (place.offset + sizeof word > arguments.size()) continue;
      std::memcpy(&word, arguments.data() + place.offset, sizeof word);
      if (may_be_address(word)) visit(word, place);
    }
  }

  /// Fills in the launch's shape, and its argument bytes as the device sees them.
  void describe(const Launch& launch, log::Operation& operation) const;

  /// The last launch that was seen to end without an error.
  std::optional<log::Operation> last_good() const;
  void set_last_good(const log::Operation& launch);

 private:
  std::string arguments_of(const Launch& launch) const;

  mutable FastMutex mutex_;
  std::optional<log::Operation> last_good_;
};

/// Thread-safe. An executable graph counts as a kernel.
class KernelTable {
 public:
  KernelTable(const Driver& driver, Recorder& recorder) : driver_(driver), recorder_(recorder) {}

  std::shared_ptr<Kernel> find(const Launch& launch, const char* cupti_name);

  /// Notes which family of queries a handle belongs to, and its name if that is not null.
  /// `parent` is the module, library or kernel that it was had from.
  void learn(const void* handle, const void* parent, bool is_kernel, const char* name);
  /// Handles are reused once their code is unloaded.
  void forget_kernels();
  /// Of a module, a library or an executable graph.
  void unloaded(const void* handle);

 private:
  struct Resolved {
    std::string cupti_name;
    std::shared_ptr<Kernel> kernel;
  };

  struct Learnt {
    bool is_kernel = false;
    std::string name;  ///< For a driver that cannot tell it.
  };

  std::shared_ptr<Kernel> intern(std::shared_ptr<Kernel> kernel);
  void let_go(const void* handle);
  std::shared_ptr<Kernel> find_graph(const void* handle);
  /// `known_name` stands if CUPTI has told it, or if the driver tells none.
  std::shared_ptr<Kernel> ask_driver(void* handle, std::optional<bool> known_as_kernel,
                                     std::string_view known_name, bool is_told);

  const Driver& driver_;
  Recorder& recorder_;
  FastMutex mutex_;
  std::unordered_map<const void*, Resolved> by_handle_;
  std::unordered_map<const void*, Learnt> learnt_;
  std::unordered_map<const void*, std::shared_ptr<Kernel>> graphs_;
  std::unordered_map<const void*, std::unordered_set<const void*>> children_;
  // A kernel lives while its code is loaded, and a little longer in case it is loaded again.
  std::unordered_map<const void*, std::shared_ptr<Kernel>> loaded_;
  std::deque<std::shared_ptr<Kernel>> recently_unloaded_;
  std::unordered_multimap<size_t, std::weak_ptr<Kernel>> by_name_;  ///< By its hash.
  size_t names_after_sweep_ = 0;
};

}  // namespace cudaguard
