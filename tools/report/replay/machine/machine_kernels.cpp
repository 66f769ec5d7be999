#include "tools/report/replay/machine/machine_kernels.hpp"

#include <algorithm>
#include <utility>

#include "tools/process/nvdisasm.hpp"
#include "tools/ptx/image.hpp"
#include "tools/ptx/types.hpp"
#include "tools/report/replay/machine/decoder.hpp"
#include "tools/report/replay/machine/machine_code.hpp"

namespace cudaguard::replay {
namespace {

constexpr unsigned kOldestArchitecture = 75;
constexpr unsigned kNewestArchitecture = 121;
/// nvdisasm lists so much in about twice the time that it takes to start.
constexpr size_t kBytesInABatch = 1U << 20;

bool has_parameters(const machine::KernelImage& image, const std::vector<log::Parameter>& layout) {
  return std::ranges::equal(
      image.parameters, layout,
      [](const auto& own, const log::Parameter& recorded) { return own.size == recorded.size; });
}

}  // namespace

MachineKernels::Kernel* MachineKernels::find(std::string_view module, unsigned capability,
                                             const report::Symbol& symbol) {
  const std::pair key(module.data(), capability);
  if (!cubins_.contains(key)) {
    std::optional<std::string> bytes = ptx::extract_cubin(module, capability);
    // A search goes through many modules, and only the one that has the kernel is worth its memory.
    if (!bytes) return nullptr;
    auto cubin = std::make_unique<Cubin>(std::move(*bytes));
    if (!cubin->file.section(".text." + symbol.name)) return nullptr;
    cubins_[key] = std::move(cubin);
  }
  const Cubin& cubin = *cubins_[key];
  if (const auto known = kernels_.find({&cubin, symbol.name}); known != kernels_.end())
    return &known->second;
  std::optional<machine::KernelImage> image = machine::read_kernel(cubin.file, symbol.name);
  if (!image) return nullptr;
  if (!has_parameters(*image, *symbol.parameters))
    throw ptx::Error("its parameters are not those of the launch");
  for (const log::Parameter& recorded : *symbol.parameters)
    image->recorded_offsets.push_back(recorded.offset);
  if (image->architecture < kOldestArchitecture || image->architecture > kNewestArchitecture) {
    throw ptx::Error("it is for sm_" + std::to_string(image->architecture) +
                     ", and cudaguard reads sm_75 to sm_121");
  }
  return &(kernels_[{&cubin, symbol.name}] = {cubin.bytes, std::move(image)});
}

void MachineKernels::list_together(const std::vector<Kernel*>& kernels,
                                   const report::ProcessLog& process) {
  std::vector<std::string> files = {process.executable};
  for (const auto& [id, module] : process.modules) files.push_back(module.path);
  std::string text;
  for (const Kernel* kernel : kernels) text += kernel->image->text;
  const std::string listing =
      launcher::disassemble(launcher::find_nvdisasm(files), text, kernels[0]->image->architecture);
  const auto statements =
      machine::instructions_in(listing, text.size() / machine::kInstructionSize);
  size_t first = 0;
  for (Kernel* kernel : kernels) {
    const size_t count = kernel->image->text.size() / machine::kInstructionSize;
    kernel->code = machine::make_code(machine::decode(*std::exchange(kernel->image, std::nullopt),
                                                      std::span(statements).subspan(first, count),
                                                      first * machine::kInstructionSize),
                                      kernel->cubin);
    first += count;
  }
}

void MachineKernels::list(Kernel& kernel, const report::ProcessLog& process) {
  if (!kernel.image || !kernel.problem.empty() || !(kernel.problem = lasting_problem_).empty())
    return;
  std::vector<Kernel*> batch = {&kernel};
  size_t size = kernel.image->text.size();
  for (auto& [key, other] : kernels_) {
    if (&other == &kernel || !other.image || !other.problem.empty() ||
        other.image->architecture != kernel.image->architecture ||
        size + other.image->text.size() > kBytesInABatch)
      continue;
    batch.push_back(&other);
    size += other.image->text.size();
  }
  try {
    list_together(batch, process);
  } catch (const launcher::NvdisasmError& error) {
    if (!error.has_refused) lasting_problem_ = error.what();
    for (Kernel* one : batch) one->problem = error.what();
  } catch (const ptx::Error& error) {
    kernel.problem = lasting_problem_ = error.what();
  }
}

}  // namespace cudaguard::replay
