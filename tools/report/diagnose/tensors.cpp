#include "tools/report/diagnose/tensors.hpp"

#include <numeric>
#include <tuple>

namespace cudaguard::report {

std::optional<std::vector<uint64_t>> subscripts_of(const Tensor& tensor, uint64_t address) {
  const std::vector<log::Dimension>& dimensions = tensor.dimensions;
  std::vector<size_t> order(dimensions.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return dimensions[a].stride > dimensions[b].stride; });
  std::vector<uint64_t> subscripts(dimensions.size());
  uint64_t rest = address - tensor.record.data;
  for (const size_t i : order) {
    const auto [size, stride] = dimensions[i];
    if (size == 0) return std::nullopt;
    subscripts[i] = stride == 0 ? 0 : std::min(rest / stride, size - 1);
    rest -= subscripts[i] * stride;
  }
  return rest == 0 ? std::optional(subscripts) : std::nullopt;
}

uint64_t size_of(const Tensor& tensor) {
  uint64_t bytes = tensor.record.element_size;
  for (const auto [size, stride] : tensor.dimensions) bytes *= stride == 0 && size > 0 ? 1 : size;
  return bytes;
}

bool is_partial_view(const Buffer& buffer) {
  return buffer.record && buffer.tensor &&
         size_of(*buffer.tensor) < buffer.tensor->record.storage_size;
}

void attach_tensor(const Incident& incident, Buffer& buffer, uint64_t pointer,
                   std::optional<uint64_t> element, std::string_view dtype) {
  // Python was asked after the fault, when a freed buffer's addresses may be another tensor's.
  if (buffer.freed_since || (buffer.record && buffer.record->freed != 0)) return;
  const auto rank = [&](const Tensor& tensor) {
    return std::tuple(subscripts_of(tensor, element.value_or(pointer)).has_value(),
                      tensor.record.named_by_user != 0, !tensor.name.empty(),
                      tensor.record.data == pointer);
  };
  const Tensor* best = nullptr;
  for (const Tensor& tensor : incident.tensors) {
    const bool fits = pointer - tensor.record.storage < tensor.record.storage_size &&
                      (!element || (tensor.dtype == dtype && subscripts_of(tensor, *element)));
    if (fits && (!best || rank(tensor) > rank(*best))) best = &tensor;
  }
  if (!best) return;
  buffer.tensor = *best;
  if (!buffer.record) {
    buffer.address = best->record.storage;
  } else if ((buffer.record->flags & log::kRoundedSize) != 0 &&
             buffer.address == best->record.storage) {
    buffer.record->size = std::min(buffer.record->size, best->record.storage_size);
  }
}

}  // namespace cudaguard::report
