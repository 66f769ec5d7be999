#include "tools/ptx/image.hpp"

#include <elf.h>
#include <lz4.h>
#include <zstd.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <tuple>

#include "tools/ptx/cubin.hpp"
#include "tools/ptx/image_bytes.hpp"

namespace cudaguard::ptx {
namespace {

constexpr uint16_t kPtxEntry = 1;
constexpr uint16_t kCubinEntry = 2;
constexpr uint64_t kLz4 = 0x2000;
constexpr uint64_t kZstd = 0x8000;
constexpr uint64_t kOneArchitectureOnly = 0x100000;  ///< As sm_90a.
constexpr uint64_t kOneFamilyOnly = 0x200000;        ///< As sm_100f.

// NVIDIA does not document it. It is as nvcc 12 and 13 write it.
struct EntryHeader {
  uint16_t kind;
  uint16_t unknown0;
  uint32_t header_size;
  uint64_t padded_size;
  uint32_t compressed_size;
  uint32_t unknown1;
  uint32_t unknown2;
  uint32_t architecture;
  uint64_t unknown3;
  uint64_t flags;
  uint64_t unknown4;
  uint64_t full_size;
};

bool is_elf(std::string_view image) { return image.starts_with(ELFMAG); }

bool is_fatbin(std::string_view image) { return image.starts_with(kFatbinMagic); }

/// Memory is touched only as far as the payload fills it, whatever size it claims.
std::string decompress(const EntryHeader& entry, std::string_view payload) {
  require_moderate_size(entry.full_size);
  const auto room = std::make_unique_for_overwrite<char[]>(entry.full_size);
  int64_t size = 0;
  if ((entry.flags & kZstd) != 0) {
    const size_t result =
        ZSTD_decompress(room.get(), entry.full_size, payload.data(), payload.size());
    size = ZSTD_isError(result) != 0 ? -1 : static_cast<int64_t>(result);
  } else {
    size = LZ4_decompress_safe(payload.data(), room.get(), static_cast<int>(payload.size()),
                               static_cast<int>(entry.full_size));
  }
  if (size < 0) throw Error("the image's code cannot be decompressed");
  return {room.get(), static_cast<size_t>(size)};
}

std::string unpack(const EntryHeader& entry, std::string_view payload) {
  require_moderate_size(payload.size());
  std::string text = (entry.flags & (kLz4 | kZstd)) == 0
                         ? std::string(payload)
                         : decompress(entry, slice(payload, 0, entry.compressed_size));
  if (entry.kind == kPtxEntry) text.resize(std::min(text.size(), text.find('\0')));
  return text;
}

/// Machine code runs only within its major version.
bool suits(const EntryHeader& entry, unsigned device) {
  if (entry.kind == kPtxEntry || device == kAnyDevice) return entry.architecture <= device;
  if ((entry.flags & kOneArchitectureOnly) != 0) return entry.architecture == device;
  return entry.architecture <= device && entry.architecture / 10 == device / 10;
}

/// The driver takes the newest code, and of that the most specific.
auto rank_of(const EntryHeader& entry) {
  const bool is_cubin = entry.kind == kCubinEntry;
  return std::tuple(entry.architecture, is_cubin && (entry.flags & kOneArchitectureOnly) != 0,
                    is_cubin && (entry.flags & kOneFamilyOnly) != 0);
}

std::optional<std::string> newest_entry(std::string_view image, uint16_t kind, unsigned newest) {
  const auto header = read_at<FatbinHeader>(image, 0);
  std::string_view entries = slice(image, header.header_size, header.entries_size);
  std::optional<EntryHeader> best;
  std::string_view best_payload;
  while (!entries.empty()) {
    const auto entry = read_at<EntryHeader>(entries, 0);
    if (entry.header_size < sizeof entry) throw Error("a fatbin entry is malformed");
    const std::string_view payload = slice(entries, entry.header_size, entry.padded_size);
    if (entry.kind == kind && suits(entry, newest) && (!best || rank_of(entry) > rank_of(*best))) {
      best = entry;
      best_payload = payload;
    }
    entries.remove_prefix(entry.header_size + entry.padded_size);
  }
  return best ? std::optional(unpack(*best, best_payload)) : std::nullopt;
}

}  // namespace

std::optional<std::string> extract_ptx(std::string_view image, unsigned newest) {
  if (is_elf(image)) return ptx_in_cubin(image);
  if (is_fatbin(image)) return newest_entry(image, kPtxEntry, newest);
  require_moderate_size(image.size());
  return std::string(image);
}

std::optional<std::string> extract_cubin(std::string_view image, unsigned device) {
  if (is_fatbin(image)) return newest_entry(image, kCubinEntry, device);
  if (!is_elf(image)) return std::nullopt;
  require_moderate_size(image.size());
  return std::string(image);
}

}  // namespace cudaguard::ptx
