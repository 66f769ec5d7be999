#include "shim/frameworks/torch/checked_kernels.hpp"

#include "common/any_of_words.hpp"

namespace cudaguard::torch {
namespace {

constexpr size_t kMostSteps = 32;

bool mentions(const KernelTypes& types, std::string_view part) {
  return types.name.find(part) != std::string::npos;
}

bool has_signature(const KernelTypes& types, std::string_view signature) {
  std::string kinds;
  for (const ParameterType& parameter : types.parameters) kinds += parameter.kind;
  return signature.ends_with('*') ? kinds.starts_with(signature.substr(0, signature.size() - 1))
                                  : kinds == signature;
}

}  // namespace

void RecentLaunches::add(Step step) {
  const std::lock_guard lock(mutex_);
  steps_.push_front(std::move(step));
  if (steps_.size() > kMostSteps) steps_.pop_back();
}

std::vector<RecentLaunches::Step> RecentLaunches::just_before(
    const log::OperationRecord& launch) const {
  const std::lock_guard lock(mutex_);
  std::vector<Step> found;
  std::copy_if(steps_.begin(), steps_.end(), std::back_inserter(found), [&](const Step& step) {
    return step.launch.thread == launch.thread && step.launch.stream == launch.stream;
  });
  return found;
}

void CheckedKernel::recognise(const KernelTypes& types) {
  if (!starts_with_any(types.name, {"void at::native::", "void at::cuda::"})) return;
  output_comes_first =
      mentions(types, "elementwise_kernel<") && !mentions(types, "_scatter_gather_");
  for (const Entry& row : entries()) {
    if (!mentions(types, row.name_parts[0]) || !mentions(types, row.name_parts[1])) continue;
    entry = &row;
    signature_fits = has_signature(types, row.signature);
    return;
  }
}

std::vector<RangeCheck> CheckedKernel::checks_for(const LaunchReader& launch,
                                                  RecentLaunches& recent) const {
  if (!entry) return {};
  Reading reading{launch, recent};
  reading.expect(signature_fits && !contradicted_);
  entry->read(reading);
  for (RangeCheck& check : reading.checks) check.confirmed = reading.trusted();
  return std::move(reading.checks);
}

}  // namespace cudaguard::torch
