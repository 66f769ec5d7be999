#include "shim/frameworks/torch/hooks.hpp"

#include <pthread.h>

#include <sstream>
#include <utility>

#include "common/format/value_records.hpp"
#include "shim/frameworks/torch/allocator.hpp"
#include "shim/frameworks/torch/autograd.hpp"
#include "shim/frameworks/torch/errors.hpp"
#include "shim/state/python/gil.hpp"

asm(".pushsection .rodata\ncudaguard_describe_tensors:\n.incbin \"" DESCRIBE_TENSORS_SCRIPT
    "\"\n.byte 0\n.popsection");
extern "C" [[gnu::visibility("hidden")]] const char cudaguard_describe_tensors[];

namespace cudaguard::torch {

Hooks::Hooks(const Options& options, Recorder& recorder, Pieces& pieces)
    : options_(options), recorder_(recorder), pieces_(pieces) {
  if (options.python) interpreter_ = python::Interpreter::find();
}

void Hooks::recognise(Kernel& kernel) { recognise_kernel(kernel, recent_); }

void Hooks::look() {
  if (found_) return;
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || found_) return;
  unwinding_and_forks.between_events([&] {
    const uint64_t generation = module_generation();
    if (std::exchange(generation_, generation) == generation) return;
    library_ = Library::find();
    found_ = library_.has_value();
    if (!library_ || options_.torch == TorchHooks::kOff) return;
    hook_autograd(*library_, recorder_, options_.torch == TorchHooks::kOn);
    hook_allocator(*library_, recorder_, pieces_, options_, hook_new_extensions);
  });
}

void Hooks::describe(log::IncidentRecord& incident, const std::set<uint64_t>& addresses,
                     bool in_launch) {
  if (!found_ || !interpreter_ || options_.torch == TorchHooks::kOff) return;
  if (is_sticky(static_cast<CUresult>(incident.error))) hook_error_texts(*library_);
  std::string numbers;
  for (const uint64_t address : addresses) numbers += std::to_string(address) + ' ';
  const bool has_node = in_launch && offer_current_node();
  const python::Script script{cudaguard_describe_tensors,
                              {{"ADDRESSES", numbers},
                               {"FAULTING_THREAD", std::to_string(pthread_self())},
                               {"SECONDS", std::to_string(kLongestDescription.count() - 2)},
                               {"HAS_NODE", has_node ? "yes" : ""}},
                              has_node ? accept_offered_node : nullptr,
                              in_launch};
  const std::optional<std::string> result = run_script(*interpreter_, script, kLongestDescription);
  if (!result) {
    return recorder_.warn("Python could not be asked within " +
                          std::to_string(kLongestDescription.count()) +
                          " s, so the finding lacks the tensors' names and shapes");
  }
  std::istringstream lines(*result);
  for (std::string line; std::getline(lines, line);) write_line(incident, line);
}

void Hooks::write_line(log::IncidentRecord& incident, const std::string& line) {
  std::istringstream words(line);
  std::string kind;
  words >> kind;
  if (uint64_t number = 0; kind == "node" && words >> number)
    incident.forward = stack_of_node(number);
  if (std::string error; kind == "error" && words >> error) {
    recorder_.warn("the search for the tensors' names ended early with a " + error);
  }
  log::TensorRecord tensor{.incident = incident.id};
  if (kind != "tensor" || !(words >> tensor.storage >> tensor.storage_size >> tensor.data >>
                            tensor.element_size >> tensor.named_by_user >> tensor.dimensions)) {
    return;
  }
  std::string tail;
  for (uint32_t i = 0; i < tensor.dimensions && words; ++i) {
    log::Dimension dimension{};
    words >> dimension.size >> dimension.stride;
    tail += log::bytes_of(&dimension);
  }
  std::string dtype;
  std::string name;
  if (!(words >> dtype)) return;
  std::getline(words >> std::ws, name);
  recorder_.writer().append_values(log::RecordView::of(tensor, tail + dtype + '\0' + name));
}

}  // namespace cudaguard::torch
