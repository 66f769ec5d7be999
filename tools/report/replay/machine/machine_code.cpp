#include "tools/report/replay/machine/machine_code.hpp"

#include <algorithm>

#include "tools/report/replay/line_table.hpp"
#include "tools/report/replay/machine/front_end.hpp"

namespace cudaguard::replay::machine {
namespace {

class MachineCode : public Code {
 public:
  MachineCode(Program program, std::string_view cubin)
      : program_(std::move(program)), cubin_(cubin), detours_(program_) {}

  std::string name() const override { return "sm_" + std::to_string(program_.image.architecture); }
  MemoryLayout layout() const override { return program_.image.layout; }

  SourceLine source_of(Site site) const override {
    std::call_once(has_lines_,
                   [&] { lines_ = read_line_table(std::string(cubin_), kSourceTable); });
    const uint64_t address = static_cast<uint64_t>(site) * kInstructionSize;
    const auto piece = std::prev(
        std::ranges::upper_bound(program_.image.pieces, address, {}, &KernelImage::Piece::start));
    const auto behind = lines_.upper_bound(table_address(piece->section, address - piece->start));
    if (behind == lines_.begin()) return {};
    const SourcePlace& place = std::prev(behind)->second;
    return {place.file, static_cast<uint32_t>(std::max(place.line, 0))};
  }

  std::unique_ptr<FrontEnd> make_front_end(Engine& engine) const override {
    return std::make_unique<MachineFrontEnd>(program_, detours_, engine);
  }

 private:
  Program program_;
  std::string_view cubin_;
  mutable Detours detours_;
  mutable std::once_flag has_lines_;
  mutable LineTable lines_;
};

}  // namespace

std::unique_ptr<Code> make_code(Program program, std::string_view cubin) {
  return std::make_unique<MachineCode>(std::move(program), cubin);
}

}  // namespace cudaguard::replay::machine
