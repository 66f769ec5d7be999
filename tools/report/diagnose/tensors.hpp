// Which of Python's tensors a pointer means. Many views may share one storage.
#pragma once

#include "tools/report/diagnose/finding.hpp"

namespace cudaguard::report {

/// Gives the buffer the best-named tensor whose storage holds `pointer`. With `element`, an
/// address, only one that holds that element, and has its dtype, will do.
void attach_tensor(const Incident& incident, Buffer& buffer, uint64_t pointer,
                   std::optional<uint64_t> element = std::nullopt, std::string_view dtype = {});

/// The bytes of the tensor's own elements. One that a stride of zero repeats counts once.
uint64_t size_of(const Tensor& tensor);
/// Whether the buffer's tensor is only a part of its storage.
bool is_partial_view(const Buffer& buffer);

/// The subscripts of the element at this address. Empty if it is not one of the tensor's.
std::optional<std::vector<uint64_t>> subscripts_of(const Tensor& tensor, uint64_t address);

}  // namespace cudaguard::report
