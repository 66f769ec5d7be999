#include "tools/report/replay/machine/constant_banks.hpp"

#include <utility>

namespace cudaguard::replay::machine {
namespace {

/// For the frames of the functions that a kernel calls. The driver's default for all is 1 KiB.
constexpr uint32_t kRoomForCalls = 8192;

/// Offsets in bank 0, as compiled code reads them. NVIDIA does not document them.
struct DriverSlots {
  uint32_t block_size;
  uint32_t grid_size;
  uint32_t local_window;
  uint32_t stack_top;
};
constexpr DriverSlots kUpToHopper{0x0, 0xc, 0x20, 0x28};
constexpr DriverSlots kBlackwell{0x360, 0x370, 0x2f8, 0x37c};
constexpr uint32_t kSharedWindowUpToHopper = 0x18;
constexpr uint32_t kDynamicSharedSizeUpToHopper = 0x2c;

/// The bytes behind the end are zero.
template <class T>
T padded_at(std::string_view bytes, size_t offset) {
  T value = 0;
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value, offset);
  return value;
}

std::string as_in_bank(const KernelImage& image, std::string_view arguments) {
  if (image.recorded_offsets.empty()) return std::string(arguments);
  std::string bank;
  for (size_t i = 0; i < image.parameters.size(); ++i) {
    const auto [offset, size] = image.parameters[i];
    const std::string_view bytes =
        arguments.substr(std::min<size_t>(image.recorded_offsets[i], arguments.size()), size);
    if (bytes.size() < size) break;
    bank.resize(std::max<size_t>(bank.size(), offset + size));
    bytes.copy(&bank[offset], size);
  }
  return bank;
}

}  // namespace

ConstantBanks::ConstantBanks(const Program& program, const Launch& launch, Pointers& pointers)
    : program_(program),
      arguments_(as_in_bank(program.image, launch.arguments)),
      pointers_(pointers),
      stack_top_(program.image.frame_size + (program.has_several_frames ? kRoomForCalls : 0)) {
  const auto put = [&](uint32_t offset, std::initializer_list<uint32_t> words) {
    for (const uint32_t word : words) from_driver_[std::exchange(offset, offset + 4)] = word;
  };
  const bool is_blackwell = program.image.architecture >= 100;
  const DriverSlots slots = is_blackwell ? kBlackwell : kUpToHopper;
  put(slots.block_size, {launch.block.x, launch.block.y, launch.block.z});
  put(slots.grid_size, {launch.grid.x, launch.grid.y, launch.grid.z});
  put(slots.local_window, {0, kLocalWindow});
  put(slots.stack_top, {stack_top_});
  if (is_blackwell) return;
  put(kSharedWindowUpToHopper, {0, kSharedWindow});
  put(kDynamicSharedSizeUpToHopper, {launch.dynamic_shared_size});
}

Word ConstantBanks::at(uint32_t bank, uint32_t offset) const {
  if (bank != 0) {
    const auto found = program_.image.banks.find(bank);
    if (found == program_.image.banks.end() || offset >= found->second.bytes.size() ||
        found->second.unknown_words.contains(offset))
      return {};
    return {padded_at<uint32_t>(found->second.bytes, offset)};
  }
  const uint32_t inside = offset - program_.image.parameter_base;
  if (inside < arguments_.size()) {
    const bool is_high_half = inside % 8 == 4;
    return {
        padded_at<uint32_t>(arguments_, inside),
        is_high_half ? pointers_.tag_of(padded_at<uint64_t>(arguments_, inside - 4)) : kUntagged};
  }
  const auto found = from_driver_.find(offset);
  return found == from_driver_.end() ? Word() : Word{found->second};
}

std::vector<Row> ConstantBanks::rows() const {
  std::vector<Row> rows;
  for (const auto [bank, value] : program_.constants) {
    const Word word = bank == Constant::kImmediate ? Word{value} : at(bank, value);
    Row& row = rows.emplace_back(Row{.unknown = word.value ? 0 : kAllLanes,
                                     .tagged = word.tag != kUntagged ? kAllLanes : 0});
    row.words.fill(word.value.value_or(0));
    row.tags.fill(word.tag);
  }
  return rows;
}

}  // namespace cudaguard::replay::machine
