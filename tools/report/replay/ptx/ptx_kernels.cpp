#include "tools/report/replay/ptx/ptx_kernels.hpp"

#include "tools/ptx/image.hpp"
#include "tools/ptx/image_bytes.hpp"
#include "tools/report/replay/ptx/cubin_lines.hpp"
#include "tools/report/replay/ptx/ptx_code.hpp"

namespace cudaguard::replay {
namespace {

bool has_layout(const ptx::Signature& signature, const std::vector<log::Parameter>& layout) {
  const std::vector<uint64_t> offsets = signature.parameter_offsets();
  bool same = signature.parameters.size() == layout.size();
  for (size_t i = 0; same && i < layout.size(); ++i) {
    same = offsets[i] == layout[i].offset && signature.parameters[i].size == layout[i].size;
  }
  return same;
}

}  // namespace

const ptx::Module* PtxKernels::parse(std::string_view image, unsigned capability,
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

const Code* PtxKernels::find(std::string_view image, unsigned capability,
                             const report::Symbol& symbol) {
  const ptx::Module* module = parse(image, capability, symbol.name);
  const ptx::Signature* entry = module ? module->function(symbol.name) : nullptr;
  if (!entry || !entry->is_kernel || entry->body == 0 || !has_layout(*entry, *symbol.parameters))
    return nullptr;
  std::unique_ptr<Code>& kernel = kernels_[entry];
  if (!kernel) kernel = decode_for_replay(*module, *entry);
  return kernel.get();
}

}  // namespace cudaguard::replay
