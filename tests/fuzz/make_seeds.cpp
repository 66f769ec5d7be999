// Makes the fuzzers' first inputs, in the folders log, image, ptx and listing of the current one,
// from logs and from files of fatbins. Usage: make_seeds FILE...
#include <fstream>
#include <sstream>

#include "common/code_image.hpp"
#include "tests/fuzz/dense_log.hpp"
#include "tests/fuzz/subjects.hpp"
#include "tools/process/nvdisasm.hpp"

namespace cudaguard::fuzz {
namespace {

constexpr size_t kLargestSeed = 32U << 10;

void keep(const std::string& subject, std::string_view bytes) {
  if (bytes.size() > kLargestSeed) return;
  std::filesystem::create_directory(subject);
  const size_t name = std::hash<std::string_view>()(bytes);
  std::ofstream(subject + "/" + std::to_string(name), std::ios::binary) << bytes;
}

/// A module is cut into small ones, of one function each.
void add_ptx(const std::string& text) {
  keep("ptx", text);
  const ptx::Module module(text);
  for (const ptx::Signature& function : module.functions()) {
    if (function.body == 0) continue;
    const size_t start = text.rfind('\n', function.name.data() - module.text().data());
    ptx::Lexer lexer(text, function.body);
    lexer.skip_block();
    const std::string body = text.substr(start, lexer.position() - start);
    keep("ptx", ".version 8.0\n.target sm_75\n.address_size 64\n" + body);
  }
}

/// The start of each kernel, since a fuzzer gets further with small inputs.
void add_listings(const std::string& bytes) {
  constexpr size_t kMostBytes = 96 * replay::machine::kInstructionSize;
  const ptx::Cubin cubin(bytes);
  for (const ptx::Cubin::Section& section : cubin.sections()) {
    // nvdisasm takes a while to start.
    static int count = 0;
    if (!section.name.starts_with(".text.") || count++ % 8 != 0) continue;
    keep("listing", launcher::disassemble(launcher::find_nvdisasm(),
                                          cubin.contents(&section).substr(0, kMostBytes),
                                          cubin.architecture()));
  }
}

void add_fatbins(std::string_view bytes) {
  for (size_t start = 0; (start = bytes.find(kFatbinMagic)) != std::string_view::npos;) {
    const std::string_view image = image_at(bytes.data() + start);
    keep("image", image);
    if (const auto cubin = ptx::extract_cubin(image, kAnyArchitecture)) {
      keep("image", *cubin);
      add_listings(*cubin);
    }
    if (const auto text = ptx::extract_ptx(image, kAnyArchitecture)) add_ptx(*text);
    bytes.remove_prefix(start + image.size());
  }
}

void add_log(std::string_view bytes) {
  std::vector<log::RecordView> records = records_in(bytes);
  const auto header = log::from_bytes<log::FileHeader>(bytes);
  // A few keep the paths of real files, which are slow to read.
  static int count = 0;
  if (count++ % 16 == 0) keep("log", log_of(header, records));

  const std::string dense = dense_log(bytes);
  records = records_in(dense);
  if (dense.size() > kLargestSeed) {
    std::erase_if(records, [](const auto& one) { return one.tail.size() > kLargestSeed / 4; });
  }
  keep("log", log_of(header, records));
}

}  // namespace
}  // namespace cudaguard::fuzz

int main(int argc, char** argv) try {
  for (const char* path : std::span(argv, argc).subspan(1)) {
    std::ostringstream bytes;
    bytes << std::ifstream(path, std::ios::binary).rdbuf();
    const bool is_log = cudaguard::report::peek_header(path).has_value();
    (is_log ? cudaguard::fuzz::add_log : cudaguard::fuzz::add_fatbins)(bytes.str());
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "make_seeds: %s\n", error.what());
  return 1;
}
