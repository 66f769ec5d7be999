#include "tools/process/nvdisasm.hpp"

#include <fmt/format.h>
#include <glob.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <set>
#include <sstream>

#include "tools/process/process.hpp"

namespace cudaguard::launcher {
namespace {

namespace fs = std::filesystem;

constexpr int kBySignal = 128;
/// It needs about a second to start, and lists 500 KB of code in another.
constexpr std::chrono::seconds kTimeToStart{10};
constexpr size_t kBytesInASecond = 200'000;
/// A line of the listing is about five times as long as its instruction.
constexpr size_t kMostTextForAByte = 32;

/// In a folder of Python packages: NVIDIA's own package, and Triton, which PyTorch depends on.
constexpr std::array kInPackages = {"/nvidia/*/bin/nvdisasm",
                                    "/triton/backends/nvidia/bin/nvdisasm"};

std::string escaped(const fs::path& folder) {
  std::string pattern;
  for (const char letter : folder.native())
    pattern += std::string_view("*?[\\").find(letter) != std::string_view::npos
                   ? std::string{'\\', letter}
                   : std::string{letter};
  return pattern;
}

class Search {
 public:
  void match(const std::string& pattern) {
    glob_t matches{};
    if (patterns_.insert(pattern).second) glob(pattern.c_str(), 0, nullptr, &matches);
    for (const char* path : std::span(matches.gl_pathv, matches.gl_pathc)) {
      struct stat file {};
      if (stat(path, &file) != 0 || !S_ISREG(file.st_mode) || access(path, X_OK) != 0) continue;
      const bool is_trusted = !distrusts_others || file.st_uid == 0 || file.st_uid == geteuid();
      if (is_trusted && files_.emplace(file.st_dev, file.st_ino).second) found.emplace_back(path);
    }
    globfree(&matches);
  }

  /// A toolkit, or a conda or Python environment.
  void in_prefix(const fs::path& prefix) {
    if (!prefix.is_absolute()) return;
    match(escaped(prefix / "bin/nvdisasm"));
    for (const char* place : kInPackages)
      match(escaped(prefix / "lib") + "/python3*/*-packages" + place);
  }

  void around(const fs::path& file) {
    for (fs::path folder = file.parent_path(); folder.is_absolute() && folder != folder.root_path();
         folder = folder.parent_path()) {
      if (folder.filename() == "lib" || folder.filename() == "bin") in_prefix(folder.parent_path());
      if (!folder.native().ends_with("-packages")) continue;
      for (const char* place : kInPackages) match(escaped(folder) + place);
    }
  }

  std::vector<std::string> found;
  bool distrusts_others = false;

 private:
  std::set<std::string> patterns_;
  std::set<std::pair<dev_t, ino_t>> files_;
};

std::string setting(const char* name) {
  const char* value = getenv(name);
  return value ? value : "";
}

std::string run(const std::string& program, std::string_view instructions, unsigned architecture) {
  const std::chrono::seconds limit =
      kTimeToStart + std::chrono::seconds(instructions.size() / kBytesInASecond);
  const rlim_t longest = instructions.size() * kMostTextForAByte + (1U << 16);
  const Captured result =
      capture({program, "-b", fmt::format("SM{}", architecture), "/dev/stdin"}, limit, [&] {
        // The code never reaches a disk.
        const int input = memfd_create("code", 0);
        if (pwrite(input, instructions.data(), instructions.size(), 0) !=
                std::ssize(instructions) ||
            dup2(input, STDIN_FILENO) < 0)
          _exit(kCannotExecute);
        const rlimit output{longest, longest};
        const rlimit no_core{0, 0};
        setrlimit(RLIMIT_FSIZE, &output);
        setrlimit(RLIMIT_CORE, &no_core);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
      });
  if (result.status == 0) return result.output;
  if (result.status == kBySignal + SIGKILL)
    throw NvdisasmError(fmt::format("{} did not finish within {} seconds", program, limit.count()),
                        false);
  if (result.status > kBySignal)
    throw NvdisasmError(
        fmt::format("{} crashed with signal {}", program, result.status - kBySignal), false);
  throw NvdisasmError(
      fmt::format(
          "{} failed with status {}. It may be too old for sm_{}, or the code may be damaged",
          program, result.status, architecture),
      true);
}

}  // namespace

std::vector<std::string> find_nvdisasm(std::span<const std::string> loaded_files) {
  std::vector<fs::path> folders;
  std::istringstream path(setting("PATH"));
  for (std::string folder; std::getline(path, folder, ':');) {
    if (folder.starts_with('/')) folders.emplace_back(folder);
  }
  Search search;
  for (const fs::path& folder : folders) search.match(escaped(folder / "nvdisasm"));
  for (const char* name : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "VIRTUAL_ENV"})
    search.in_prefix(setting(name));
  // A log may come from someone else, who must not choose the program that runs here.
  search.distrusts_others = true;
  for (const std::string& file : loaded_files) search.around(file);
  search.distrusts_others = false;
  std::error_code ignored;
  const fs::path self = fs::read_symlink("/proc/self/exe", ignored);
  search.in_prefix(self.parent_path().parent_path());
  search.around(self);
  for (const fs::path& folder : folders) search.in_prefix((folder / "..").lexically_normal());
  search.in_prefix(fs::path(setting("HOME")) / ".local");
  search.match("/usr/local/cuda*/bin/nvdisasm");
  return search.found;
}

std::string disassemble(std::span<const std::string> programs, std::string_view instructions,
                        unsigned architecture) {
  if (programs.empty())
    throw NvdisasmError(fmt::format("nvdisasm was not found: {}", kHowToGetNvdisasm), false);
  try {
    return run(programs[0], instructions, architecture);
  } catch (const NvdisasmError& error) {
    if (!error.has_refused || programs.size() == 1) throw;
    return disassemble(programs.subspan(1), instructions, architecture);
  }
}

}  // namespace cudaguard::launcher
