#include "tools/ptx/cubin.hpp"

#include <gelf.h>

#include <algorithm>
#include <bit>
#include <map>
#include <memory>
#include <vector>

#include "tools/ptx/image_bytes.hpp"

namespace cudaguard::ptx {
namespace {

struct Section {
  std::string_view name;
  std::string_view contents;
};

using ElfHandle = std::unique_ptr<Elf, int (*)(Elf*)>;

ElfHandle open_cubin(std::string_view cubin) {
  elf_version(EV_CURRENT);
  // libelf writes to an image only when it is asked to change the file.
  return {elf_memory(const_cast<char*>(cubin.data()), cubin.size()), elf_end};
}

/// libelf finds no sections in a file whose header or table of sections is incomplete.
GElf_Shdr header_of(Elf_Scn* section) {
  GElf_Shdr header;
  if (!gelf_getshdr(section, &header)) throw Error("the image is cut off");
  return header;
}

/// The names come without the prefix.
std::vector<Section> sections_named(std::string_view cubin, std::string_view prefix) {
  const ElfHandle elf = open_cubin(cubin);
  const auto contents = [&](const GElf_Shdr& one) {
    return slice(cubin, one.sh_offset, one.sh_size);
  };
  // elf_strptr would unpack a compressed table of names, whatever size it claims.
  size_t index = 0;
  const bool has_names = elf_getshdrstrndx(elf.get(), &index) == 0;
  const std::string_view names =
      contents(header_of(has_names ? elf_getscn(elf.get(), index) : nullptr));
  std::vector<Section> found;
  uint64_t size = 0;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf.get(), section));) {
    const GElf_Shdr header = header_of(section);
    const std::string_view name = names.substr(std::min<size_t>(header.sh_name, names.size()));
    if (!name.starts_with(prefix)) continue;
    found.push_back({name.substr(0, name.find('\0')).substr(prefix.size()), contents(header)});
    size += found.back().name.size() + found.back().contents.size();
    if (size > cubin.size()) throw Error("the cubin's sections overlap");
  }
  return found;
}

// A kernel's section .nv.info.NAME is a run of attributes. NVIDIA does not document them; these are
// as ptxas 12 and 13 write them.
struct Attribute {
  static constexpr uint8_t kHasPayload = 4;
  static constexpr uint8_t kParameter = 0x17;
  static constexpr uint8_t kParameterOfLargeKernel = 0x45;
  uint8_t format;
  uint8_t id;
  uint16_t size;
};

struct ParameterInfo {
  uint32_t unknown;
  uint16_t ordinal;
  uint16_t offset;
  uint32_t size_and_flags;
};

std::string parameter_list(std::string_view attributes) {
  std::map<uint16_t, std::string> declarations;
  while (!attributes.empty()) {
    const auto attribute = read_at<Attribute>(attributes, 0);
    const std::string_view payload =
        slice(attributes, sizeof attribute,
              attribute.format == Attribute::kHasPayload ? attribute.size : 0);
    attributes.remove_prefix(sizeof attribute + payload.size());
    const bool is_small = attribute.id == Attribute::kParameter;
    if (!is_small && attribute.id != Attribute::kParameterOfLargeKernel) continue;
    const auto info = read_at<ParameterInfo>(payload, 0);
    const uint32_t size = is_small ? info.size_and_flags >> 18 : info.size_and_flags & 0xffff;
    // The largest alignment that an offset has puts the parameter exactly there.
    const unsigned alignment = 1U << std::countr_zero(info.offset | 128U);
    declarations[info.ordinal] = ".param .align " + std::to_string(alignment) + " .b8 p" +
                                 std::to_string(info.ordinal) + "[" + std::to_string(size) + "]";
  }
  std::string list;
  for (const auto& [ordinal, text] : declarations) list += (list.empty() ? "" : ", ") + text;
  return list;
}

}  // namespace

std::optional<std::string> ptx_in_cubin(std::string_view cubin) {
  const std::vector<Section> found = sections_named(cubin, ".nv_debug_ptx_txt");
  if (found.empty()) return std::nullopt;
  require_moderate_size(found[0].contents.size());
  std::string text(found[0].contents);
  std::replace(text.begin(), text.end(), '\0', '\n');  // It is stored as NUL-separated lines.
  return text;
}

std::string outline_of_cubin(std::string_view cubin) {
  std::string text = ".version 8.0\n.target sm_70\n.address_size 64\n";
  for (const Section& kernel : sections_named(cubin, ".nv.info.")) {
    text += ".entry " + std::string(kernel.name) + "(" + parameter_list(kernel.contents) +
            ") { ret; }\n";
  }
  return text;
}

}  // namespace cudaguard::ptx
