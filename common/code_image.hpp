// The extent of a module image: PTX text, a fatbin, a fatbin's wrapper, or a cubin. CUDA passes one
// without a length.
#pragma once

#include <elf.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace cudaguard {

inline constexpr std::string_view kFatbinMagic = "\x50\xed\x55\xba";

/// NVIDIA does not document it. It is as nvcc 12 and 13 write it.
struct FatbinHeader {
  uint32_t magic;
  uint16_t version;
  uint16_t header_size;
  uint64_t entries_size;
};

template <class T>
T read_unaligned(const void* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

/// This reads the headers by hand, because libelf must be told the size that is sought here, and
/// because the shim links no library but glibc.
inline uint64_t cubin_size(const char* image) {
  const auto header = read_unaligned<Elf64_Ehdr>(image);
  uint64_t size = std::max(header.e_shoff + uint64_t{header.e_shnum} * header.e_shentsize,
                           header.e_phoff + uint64_t{header.e_phnum} * header.e_phentsize);
  for (uint64_t i = 0; i < header.e_shnum; ++i) {
    const auto section =
        read_unaligned<Elf64_Shdr>(image + header.e_shoff + i * header.e_shentsize);
    if (section.sh_type == SHT_PROGBITS || section.sh_type == SHT_STRTAB) {
      size = std::max(size, section.sh_offset + section.sh_size);
    }
  }
  return size;
}

/// For a wrapper, the bytes of the fatbin that it points to.
inline std::string_view image_at(const void* image) {
  const auto* bytes = static_cast<const char*>(image);
  // Byte by byte, because text may end before four bytes.
  const auto starts_with = [&](std::string_view magic) {
    return std::strncmp(bytes, magic.data(), magic.size()) == 0;
  };
  if (starts_with("\xb1\x43\x62\x46")) bytes = read_unaligned<const char*>(bytes + 8);
  if (starts_with(kFatbinMagic)) {
    const auto header = read_unaligned<FatbinHeader>(bytes);
    return {bytes, header.header_size + header.entries_size};
  }
  return starts_with(ELFMAG) ? std::string_view(bytes, cubin_size(bytes)) : std::string_view(bytes);
}

}  // namespace cudaguard
