#include "tools/report/replay/ptx/device_code.hpp"

#include "tools/ptx/image.hpp"
#include "tools/ptx/image_bytes.hpp"
#include "tools/report/replay/ptx/cubin_lines.hpp"
#include "tools/report/replay/ptx/ptx_code.hpp"

namespace cudaguard::replay {
namespace {

constexpr unsigned kAnyCapability = 9999;

bool has_layout(const ptx::Signature& signature, const std::vector<log::Parameter>& layout) {
  const std::vector<uint64_t> offsets = signature.parameter_offsets();
  bool same = signature.parameters.size() == layout.size();
  for (size_t i = 0; same && i < layout.size(); ++i) {
    same = offsets[i] == layout[i].offset && signature.parameters[i].size == layout[i].size;
  }
  return same;
}

}  // namespace

const ptx::Module* DeviceCode::parse(std::string_view image, unsigned capability,
                                     std::string_view must_hold) {
  const std::pair key(image.data(), capability);
  if (const auto known = modules_.find(key); known != modules_.end()) return known->second.get();
  // An image in a file has no known end.
  const bool is_text = !image.starts_with(kFatbinMagic) && !image.starts_with(ELFMAG);
  std::optional<std::string> text =
      ptx::extract_ptx(is_text ? image.substr(0, image.find('\0')) : image, capability);
  if (!text || text->empty() || text->find(must_hold) == std::string::npos) return nullptr;
  if (image.starts_with(ELFMAG)) text = with_source_lines(*text, image);
  return modules_.emplace(key, std::make_unique<ptx::Module>(std::move(*text))).first->second.get();
}

/// For code whose loading was not seen. A kernel is mostly in a file that is on its launch's stack.
const ptx::Module* DeviceCode::search_stack(const report::ProcessLog& process, log::StackId stack,
                                            const std::string& kernel, unsigned capability,
                                            Deadline deadline) {
  for (report::ElfFile* file : symbolizer_.files_on(process, stack)) {
    std::string_view rest = file->section(".nv_fatbin");
    for (size_t start = 0; (start = rest.find(kFatbinMagic)) != std::string_view::npos &&
                           std::chrono::steady_clock::now() < deadline;) {
      const auto header = ptx::read_at<FatbinHeader>(rest, start);
      const std::string_view image = ptx::slice(
          rest, start, std::max<uint64_t>(header.header_size + header.entries_size, sizeof header));
      const ptx::Module* module = parse(image, capability, kernel);
      if (module && module->function(kernel)) return module;
      rest.remove_prefix(start + image.size());
    }
  }
  return nullptr;
}

const Code* DeviceCode::kernel_of(const report::ProcessLog& process,
                                  const log::OperationRecord& launch, Deadline deadline) {
  const auto symbol = process.symbols.find(launch.symbol);
  if (symbol == process.symbols.end() || !symbol->second.parameters) return nullptr;
  const std::string& name = symbol->second.name;
  const auto device = process.devices.find(launch.device);
  const unsigned capability = device != process.devices.end() && device->second.capability != 0
                                  ? device->second.capability
                                  : kAnyCapability;

  const ptx::Module* module = nullptr;
  if (launch.code == log::CodeId{}) {
    module = search_stack(process, launch.stack, name, capability, deadline);
  } else if (const auto code = process.codes.find(launch.code); code != process.codes.end()) {
    const std::string& copy = code->second.image;
    module =
        parse(copy.empty() ? symbolizer_.bytes_at(process, code->second.place) : copy, capability);
  }
  const ptx::Signature* entry = module ? module->function(name) : nullptr;
  if (!entry || !entry->is_kernel || entry->body == 0 ||
      !has_layout(*entry, *symbol->second.parameters))
    return nullptr;
  std::unique_ptr<Code>& kernel = kernels_[entry];
  if (!kernel) kernel = decode_for_replay(*module, *entry);
  return kernel.get();
}

}  // namespace cudaguard::replay
