#include "shim/frameworks/torch/autograd.hpp"

#include <dlfcn.h>

#include <set>
#include <utility>

#include "shim/base/gate.hpp"
#include "shim/base/import_patch.hpp"
#include "shim/frameworks/torch/node_stacks.hpp"

namespace cudaguard::torch {
namespace {

constexpr const char* kDrawNumber = "_ZN2at15sequence_number17get_and_incrementEv";
constexpr const char* kThreadNumber = "_ZN2at14RecordFunction15currentThreadIdEv";
constexpr const char* kCurrentNode = "_ZN5torch8autograd16get_current_nodeEv";

/// Stands for the smart pointer that get_current_node() returns, whose type its symbol does not
/// tell. It is made in the caller's memory, and only the words that the real one has are written.
struct NodePointer {
  static constexpr uint64_t kUnwritten = 1;

  NodePointer(const NodePointer&);
  /// Takes over `count` words, and leaves the others alone.
  NodePointer(const uint64_t* from, size_t count) { std::copy_n(from, count, words); }

  uint64_t words[8];
};

/// The node's number is followed by two words and then its thread's number.
struct NodeLayout {
  int first_minor;
  int last_minor;
  size_t pointer_words;
  size_t number_word;
};

/// A std::shared_ptr, and later a c10::intrusive_ptr.
constexpr std::array<NodeLayout, 2> kLayouts = {{{4, 12, 2, 3}, {13, 16, 1, 2}}};

/// A reference to a node.
struct Held {
  std::array<uint64_t, 8> words{};
  size_t count = 0;
};

struct Autograd {
  Recorder& recorder;
  uint64_t (*draw_number)();
  uint64_t (*thread_number)();
  NodePointer (*current_node)();
  std::atomic<const NodeLayout*> layout{nullptr};
  NodeStacks nodes;
  std::mutex modules_mutex;
  std::atomic<uint64_t> generation{0};
  std::set<std::pair<uint64_t, std::string>> modules_seen;
  Held offered;
};

std::atomic<Autograd*> the_autograd{nullptr};
thread_local bool takes_offer = false;

Held hold_current_node(const Autograd& autograd) {
  // Volatile, since to the compiler the new object's bytes have no earlier value.
  alignas(16) volatile uint64_t memory[8];
  for (volatile uint64_t& word : memory) word = NodePointer::kUnwritten;
  new (const_cast<uint64_t*>(memory)) NodePointer(autograd.current_node());
  Held held;
  for (; held.count < held.words.size() && memory[held.count] != NodePointer::kUnwritten;
       ++held.count) {
    held.words[held.count] = memory[held.count];
  }
  return held;
}

log::StackId link_to_forward() {
  Autograd& autograd = *the_autograd;
  const NodeLayout* layout = autograd.layout;
  if (!layout) return {};
  const Held held = hold_current_node(autograd);
  const auto* node = reinterpret_cast<const uint64_t*>(held.words[0]);
  if (!node) return {};
  // A node that is shared from itself starts with a copy of the pointer.
  const bool is_shared = layout->pointer_words == 2;
  if (held.count != layout->pointer_words ||
      (is_shared && (node[1] != held.words[0] || node[2] != held.words[1]))) {
    autograd.layout = nullptr;
    autograd.recorder.warn(
        "PyTorch's autograd nodes are not laid out as expected, so only a failing launch will be "
        "linked to its forward line");
    return {};
  }
  const log::StackId stack =
      autograd.nodes.find(node[layout->number_word + 3], node[layout->number_word]);
  // Both kinds count references in the low half of their second word. The engine and the thread
  // hold the node too, so giving ours back frees nothing.
  auto* counted = reinterpret_cast<uint64_t*>(held.words[held.count - 1]);
  std::atomic_ref(counted[1]).fetch_sub(1);
  return stack;
}

uint64_t draw_number() noexcept {
  Autograd& autograd = *the_autograd;
  const uint64_t number = autograd.draw_number();
  through_gate([&] {
    hook_new_extensions();
    autograd.nodes.add(autograd.thread_number(), number, autograd.recorder.stacks().capture());
  });
  return number;
}

NodePointer current_or_offered_node() {
  Autograd& autograd = *the_autograd;
  if (!std::exchange(takes_offer, false)) return autograd.current_node();
  return {autograd.offered.words.data(), std::exchange(autograd.offered.count, 0)};
}

/// Returns how many slots were changed.
int hook_modules(Autograd& autograd, const std::vector<LoadedModule>& modules) {
  const std::array patches = {ImportPatch{kDrawNumber, reinterpret_cast<void*>(&draw_number)}};
  int changed = 0;
  for (const LoadedModule& module : modules) {
    if (!autograd.modules_seen.emplace(module.start, module.path).second) continue;
    // Opening it waits until another thread has finished loading it, and keeps it loaded.
    void* handle =
        dlopen(module.path.empty() ? nullptr : module.path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (!handle) continue;
    changed += patch_imports(reinterpret_cast<const void*>(module.start), patches);
    dlclose(handle);
  }
  return changed;
}

}  // namespace

void hook_autograd(const Library& library, Recorder& recorder, bool reads_nodes) {
  auto* autograd = new Autograd{recorder, library.symbol<uint64_t()>(kDrawNumber),
                                library.symbol<uint64_t()>(kThreadNumber),
                                library.symbol<NodePointer()>(kCurrentNode)};
  const std::lock_guard lock(autograd->modules_mutex);
  const bool has_all = autograd->draw_number && autograd->thread_number && autograd->current_node;
  if (has_all) the_autograd = autograd;
  if (!has_all || hook_modules(*autograd, loaded_modules()) == 0) {
    return recorder.warn("the autograd of " + library.label() +
                         " cannot be followed, so a finding in a backward pass will not show its "
                         "forward line");
  }
  for (const NodeLayout& layout : kLayouts) {
    if (reads_nodes && library.minor >= layout.first_minor && library.minor <= layout.last_minor) {
      autograd->layout = &layout;
      recorder.stacks().set_forward_link(link_to_forward);
    }
  }
}

void hook_new_extensions() {
  Autograd* autograd = the_autograd;
  if (!autograd) return;
  unwinding_and_forks.between_events([&] {
    const uint64_t generation = module_generation();
    if (generation == autograd->generation) return;
    const std::unique_lock lock(autograd->modules_mutex, std::try_to_lock);
    if (!lock) return;
    hook_modules(*autograd, loaded_modules());
    autograd->generation = generation;
  });
}

// The reference is never given back unless the script takes it. The context is dead by now.
bool offer_current_node() {
  Autograd* autograd = the_autograd;
  if (!autograd || autograd->layout) return false;
  autograd->offered = hold_current_node(*autograd);
  return autograd->offered.count > 0 && autograd->offered.words[0] != 0;
}

void accept_offered_node() {
  const std::array patches = {
      ImportPatch{kCurrentNode, reinterpret_cast<void*>(&current_or_offered_node)}};
  for (const LoadedModule& module : loaded_modules()) {
    if (module.path.ends_with("/libtorch_python.so")) {
      takes_offer = patch_imports(reinterpret_cast<const void*>(module.start), patches) > 0;
    }
  }
}

log::StackId stack_of_node(uint64_t number) {
  const Autograd* autograd = the_autograd;
  return autograd ? autograd->nodes.find_in_any_thread(number) : log::StackId{};
}

}  // namespace cudaguard::torch
