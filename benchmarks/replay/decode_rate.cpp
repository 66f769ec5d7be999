// Counts how many kernels of a library decode wholly, in a random sample for each architecture.
// Usage: decode_rate LIBRARY [KERNELS [SEED [ARCHITECTURE...]]]
#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <random>
#include <sstream>

#include "common/nvidia_libraries.hpp"
#include "tools/process/nvdisasm.hpp"
#include "tools/ptx/image.hpp"
#include "tools/ptx/image_bytes.hpp"
#include "tools/report/replay/machine/decoder.hpp"

namespace cudaguard::replay::machine {
namespace {

constexpr size_t kBytesInABatch = 4U << 20;
constexpr size_t kShapesToShow = 8;

/// Each kernel of the file is equally likely to be in it.
std::vector<KernelImage> sample_of(std::string_view fatbins, unsigned architecture, size_t count,
                                   unsigned seed) {
  constexpr std::string_view kPrefix = ".nv.constant0.";
  std::mt19937_64 random(seed);
  std::vector<KernelImage> sample;
  size_t seen = 0;
  for (size_t start = 0; (start = fatbins.find(kFatbinMagic)) != std::string_view::npos;) {
    const std::string_view image =
        ptx::slice(fatbins, start, image_at(fatbins.data() + start).size());
    fatbins.remove_prefix(start + image.size());
    const std::optional<std::string> bytes = ptx::extract_cubin(image, architecture);
    if (!bytes) continue;
    const ptx::Cubin cubin(*bytes);
    for (const ptx::Cubin::Section& section : cubin.sections()) {
      if (!section.name.starts_with(kPrefix) || cubin.architecture() != architecture) continue;
      const size_t place = seen < count ? seen : random() % (seen + 1);
      sample.resize(std::min(++seen, count));
      if (place >= count) continue;
      sample[place] = read_kernel(cubin, section.name.substr(kPrefix.size())).value();
      sample[place].externals.clear();  // They point into the cubin, which does not last.
    }
  }
  return sample;
}

struct Tally {
  size_t whole = 0;
  size_t instructions = 0;
  std::map<std::string, std::pair<size_t, std::string>>
      lacks;  ///< By opcode: kernels, and an example.

  void add(const Program& program) {
    std::map<std::string, std::string> own;
    for (const Instruction& in : program.code) {
      if (in.action == Action::kUnsupported) own[in.text.substr(0, in.text.find(' '))] = in.text;
    }
    whole += own.empty() ? 1 : 0;
    instructions += program.code.size();
    for (const auto& [opcode, text] : own) lacks[opcode] = {lacks[opcode].first + 1, text};
  }
};

void measure(std::vector<KernelImage> sample, unsigned architecture) {
  Tally tally;
  for (size_t first = 0, end = 0; first < sample.size(); first = end) {
    std::string text;
    while (end < sample.size() && text.size() < kBytesInABatch) text += sample[end++].text;
    const std::string listing =
        launcher::disassemble(launcher::find_nvdisasm(), text, architecture);
    const auto statements = instructions_in(listing, text.size() / kInstructionSize);
    for (size_t at = 0; first < end; ++first) {
      const size_t count = sample[first].text.size() / kInstructionSize;
      tally.add(decode(std::move(sample[first]), std::span(statements).subspan(at, count),
                       at * kInstructionSize));
      at += count;
    }
  }
  fmt::print("sm_{}: {} of {} kernels decode wholly ({} instructions)\n", architecture, tally.whole,
             sample.size(), tally.instructions);
  std::multimap<size_t, std::string, std::greater<>> commonest;
  for (const auto& [opcode, lack] : tally.lacks) commonest.insert(lack);
  for (size_t shown = 0; const auto& [kernels, example] : commonest) {
    if (shown++ < kShapesToShow) fmt::print("  {:4}  {}\n", kernels, example);
  }
  std::fflush(stdout);
}

}  // namespace
}  // namespace cudaguard::replay::machine

int main(int argc, char** argv) try {
  using namespace cudaguard;
  if (argc < 2)
    throw std::runtime_error("usage: decode_rate LIBRARY [KERNELS [SEED [ARCHITECTURE...]]]");
  if (is_nvidia_library(argv[1]))
    throw std::runtime_error("cudaguard never reads NVIDIA's libraries");
  std::ostringstream file;
  file << std::ifstream(argv[1], std::ios::binary).rdbuf();
  const ptx::Cubin library(file.view());
  const std::string_view fatbins = library.contents(library.section(".nv_fatbin"));
  std::vector<unsigned> architectures;
  for (int i = 4; i < argc; ++i) architectures.push_back(std::stoul(argv[i]));
  if (architectures.empty()) architectures = {75, 80, 86, 90, 100, 120};
  for (const unsigned architecture : architectures) {
    replay::machine::measure(
        replay::machine::sample_of(fatbins, architecture, argc > 2 ? std::stoul(argv[2]) : 1000,
                                   argc > 3 ? std::stoul(argv[3]) : 1),
        architecture);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "decode_rate: %s\n", error.what());
  return 1;
}
