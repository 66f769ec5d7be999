// Where each thread made its last million autograd nodes.
#pragma once

#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#include "common/format/records.hpp"

namespace cudaguard::torch {

/// Thread-safe. Threads are known by PyTorch's own numbers for them.
class NodeStacks {
 public:
  static constexpr size_t kNodesPerThread = 1U << 20;
  static constexpr size_t kMostThreads = 256;

  void add(uint64_t thread, uint64_t number, log::StackId stack) {
    const std::lock_guard lock(mutex_);
    Thread& own = threads_[thread];
    if (own.nodes.empty()) own.first = number;
    own.last_used = ++clock_;
    const size_t index = own.index_of(number);
    if (index >= own.nodes.size()) own.nodes.resize(index + 1);
    own.nodes[index] = {static_cast<uint32_t>(number), stack};
    if (threads_.size() <= kMostThreads) return;
    threads_.erase(std::min_element(threads_.begin(), threads_.end(), [](auto& a, auto& b) {
      return a.second.last_used < b.second.last_used;
    }));
  }

  log::StackId find(uint64_t thread, uint64_t number) const {
    const std::lock_guard lock(mutex_);
    const auto own = threads_.find(thread);
    return own == threads_.end() ? log::StackId{} : own->second.find(number);
  }

  /// No id if threads disagree.
  log::StackId find_in_any_thread(uint64_t number) const {
    const std::lock_guard lock(mutex_);
    log::StackId found{};
    for (const auto& [id, thread] : threads_) {
      const log::StackId stack = thread.find(number);
      if (stack == log::StackId{}) continue;
      if (found != log::StackId{} && found != stack) return {};
      found = stack;
    }
    return found;
  }

 private:
  struct Node {
    uint32_t number = 0;  ///< Its low bits.
    log::StackId stack{};
  };

  struct Thread {
    uint64_t first = 0;
    uint64_t last_used = 0;
    std::vector<Node> nodes;

    size_t index_of(uint64_t number) const { return (number - first) % kNodesPerThread; }
    log::StackId find(uint64_t number) const {
      const size_t index = index_of(number);
      const bool known =
          index < nodes.size() && nodes[index].number == static_cast<uint32_t>(number);
      return known ? nodes[index].stack : log::StackId{};
    }
  };

  mutable std::mutex mutex_;
  std::map<uint64_t, Thread> threads_;
  uint64_t clock_ = 0;
};

}  // namespace cudaguard::torch
