// Finds and runs the user's own copy of nvdisasm, NVIDIA's disassembler.
#pragma once

#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace cudaguard::launcher {

inline constexpr const char* kHowToGetNvdisasm =
    "install it with `pip install nvidia-cuda-nvdisasm` or `conda install cuda-nvdisasm`, or put "
    "the CUDA toolkit's on the PATH";

/// The text is a whole clause that names the program.
struct NvdisasmError : std::runtime_error {
  NvdisasmError(const std::string& text, bool refused)
      : std::runtime_error(text), has_refused(refused) {}

  bool has_refused;  ///< It ended by itself, as a version that is too old for the code does.
};

/// All copies, the PATH's first. `loaded_files` are those of the program whose kernels are to be
/// listed: its Python environment may have a copy.
std::vector<std::string> find_nvdisasm(std::span<const std::string> loaded_files = {});

/// The listing of bare instructions for an architecture, such as 90 for sm_90. It takes the first
/// of the programs that accepts them, and waits for a bounded time. Throws NvdisasmError.
std::string disassemble(std::span<const std::string> programs, std::string_view instructions,
                        unsigned architecture);

}  // namespace cudaguard::launcher
