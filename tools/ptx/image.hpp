// Finds the code in a module image: PTX text, a fatbin or a cubin.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace cudaguard::ptx {

/// In place of a compute capability, it asks for the newest code that an image has.
inline constexpr unsigned kAnyDevice = 9999;

/// The PTX for the newest architecture up to `newest` (120 for sm_120), unpacked. Empty if the
/// image has none. Throws Error if the image is damaged.
std::optional<std::string> extract_ptx(std::string_view image, unsigned newest);
/// The machine code that a device of this compute capability runs, likewise.
std::optional<std::string> extract_cubin(std::string_view image, unsigned device);

}  // namespace cudaguard::ptx
