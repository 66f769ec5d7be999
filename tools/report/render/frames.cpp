#include "tools/report/render/frames.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "common/any_of_words.hpp"
#include "common/library_headers.hpp"
#include "tools/report/render/page.hpp"
#include "tools/report/symbolize/names.hpp"

namespace cudaguard::report {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLongestSourceText = 100;

std::string file_name(const std::string& path) { return fs::path(path).filename(); }

/// A static runtime is part of the executable, and has no debugging information.
bool is_runtime_call(const Frame& frame) {
  return frame.file.empty() &&
         starts_with_any(frame.function, {"cuda", "__cuda", "libcudart_static"});
}

bool is_stub(const Frame& frame) {
  return frame.function.find("__device_stub_") != std::string::npos;
}

bool is_interpreter_or_pytorch(const Frame& frame) {
  return starts_with_any(file_name(frame.module),
                         {"python", "libpython", "libffi", "libtorch", "libc10"}) ||
         contains_any(frame.module, {"/lib-dynload/"}) ||
         contains_any(frame.file, {"/torch/include/", "/include/ATen/", "/include/c10/",
                                   "/include/torch/", "/include/pybind11/"});
}

/// Whose a Python frame is, the likeliest to matter first.
enum class Owner { kUser, kPackage, kFramework };

/// What lies outside such a frame only started the runner, even if it is in no package.
bool runs_tests_or_cells(const Frame& frame) {
  return frame.is_python && contains_any(frame.file, {"/_pytest/", "/pluggy/", "/IPython/core/"});
}

Owner owner_of(const Frame& frame) {
  if (!frame.cell.empty()) return Owner::kUser;
  if (runs_tests_or_cells(frame) ||
      contains_any(frame.file, {"-packages/torch/", "-packages/triton/"}))
    return Owner::kFramework;
  if (contains_any(frame.file, {"/site-packages/", "/dist-packages/", "/torchinductor_"}))
    return Owner::kPackage;
  if (frame.file == "<string>" && frame.function == "launcher") return Owner::kFramework;
  return contains_any(frame.file, {"/lib/python3", "/lib64/python3", "<frozen "})
             ? Owner::kFramework
             : Owner::kUser;
}

Stack python_frames_of(const Stack& stack, Owner owner) {
  Stack found;
  for (const Frame& frame : stack) {
    if (!found.empty() && runs_tests_or_cells(frame)) break;
    if (frame.is_python && owner_of(frame) == owner) found.push_back(frame);
  }
  return found;
}

bool is_library(const Frame& frame) {
  return frame.is_python || is_interpreter_or_pytorch(frame) ||
         starts_with_any(file_name(frame.module),
                         {"libcuda.so", "libcudart.so", "libcupti.so", "libcudaguard", "libcublas",
                          "libcudnn", "libcufft", "libcurand", "libcusolver", "libcusparse",
                          "libnccl", "libc.so", "libstdc++.so", "libpthread", "ld-linux"}) ||
         is_library_header(frame.file) || contains_any(frame.file, {"/tmpxft_", ".cudafe1."}) ||
         starts_with_any(short_function_name(frame.function), {"thrust::", "cub::", "std::"}) ||
         frame.function == "_start" || is_stub(frame) || is_runtime_call(frame);
}

/// Without namespaces or template arguments, which an inlined frame may lack.
std::string bare_name(const std::string& function) {
  std::string name = short_function_name(function);
  if (name.ends_with("<...>")) name.resize(name.rfind('<'));
  return name.substr(name.rfind(':') + 1);
}

uint64_t modified_ns(const struct stat& status) {
  return status.st_mtim.tv_sec * uint64_t{1'000'000'000} + status.st_mtim.tv_nsec;
}

bool source_is_unchanged(const Frame& frame) {
  struct stat status {};
  if (stat(frame.file.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
  // The kernel's own files claim to be empty, and reading one may wait.
  constexpr off_t kLargestSource = 16 << 20;
  if (status.st_size == 0 || status.st_size > kLargestSource) return false;
  if (frame.is_python) return frame.source_modified_ns == modified_ns(status);
  std::error_code error;
  return fs::last_write_time(frame.file, error) <= fs::last_write_time(frame.module, error);
}

std::string whole_line(const Frame& frame) {
  if (!frame.cell.empty()) return frame.cell_line;
  if (!source_is_unchanged(frame)) return {};
  std::ifstream file(frame.file);
  std::string text;
  for (uint32_t line = 0; line < frame.line; ++line) {
    if (!std::getline(file, text)) return {};
  }
  return text;
}

std::string source_text(const Frame& frame) {
  std::string text = whole_line(frame);
  text.erase(0, text.find_first_not_of(" \t"));
  text.erase(text.find_last_not_of(" \t\r") + 1);
  if (text.size() <= kLongestSourceText) return text;
  return std::string(whole_characters(text, kLongestSourceText - 3)) + "...";
}

Stack own_native_frames(const Stack& stack, const std::string& kernel) {
  // Whatever the runtime calls on the way to the driver is not the user's.
  auto first = std::find_if(stack.rbegin(), stack.rend(), is_runtime_call).base();
  const auto has_own_line = [](const Frame& frame) {
    return frame.line != 0 && !is_library(frame);
  };
  const bool any_lines = std::any_of(stack.begin(), stack.end(), has_own_line);
  Stack own;
  std::copy_if(
      any_lines ? stack.begin() : first, stack.end(), std::back_inserter(own),
      [&](const Frame& frame) { return any_lines ? has_own_line(frame) : !is_library(frame); });

  const bool through_stub = std::any_of(stack.begin(), stack.end(), is_stub);
  if (own.size() > 1 && through_stub && bare_name(own[0].function) == bare_name(kernel))
    own.erase(own.begin());
  return own;
}

}  // namespace

Stack own_frames(const Stack& stack, const std::string& kernel) {
  for (const Owner owner : {Owner::kUser, Owner::kPackage, Owner::kFramework}) {
    if (Stack own = python_frames_of(stack, owner); !own.empty()) return own;
  }
  return own_native_frames(stack, kernel);
}

Stack frames_within(const Stack& stack, const std::string& kernel) {
  const auto is_users = [](const Frame& frame) {
    return frame.is_python && owner_of(frame) == Owner::kUser;
  };
  if (std::none_of(stack.begin(), stack.end(), [](const Frame& frame) { return frame.is_python; }))
    return {};
  const auto user = std::find_if(stack.begin(), stack.end(), is_users);
  const Stack inner(stack.begin(), user);
  Stack within = user == stack.end() ? Stack() : python_frames_of(inner, Owner::kPackage);
  within.resize(std::min<size_t>(within.size(), 1));
  const Stack native = own_native_frames(inner, kernel);
  if (!native.empty() && native[0].line != 0) within.push_back(native[0]);
  return within;
}

Frame frame_in_kernel(const Culprit& culprit, const ProcessLog& process) {
  Frame frame{.function = "the kernel",
              .file = culprit.file,
              .line = culprit.line,
              .module = culprit.module.empty() ? process.executable : culprit.module,
              .is_python = culprit.file.ends_with(".py")};
  // A kernel in Python is compiled while the process runs.
  struct stat status {};
  if (frame.is_python && stat(frame.file.c_str(), &status) == 0 &&
      modified_ns(status) <= process.header.started_ns)
    frame.source_modified_ns = modified_ns(status);
  for (const auto& [id, function] : process.functions) {
    if (function.file == frame.file) frame.source_modified_ns = function.modified_ns;
  }
  return frame;
}

std::string autograd_node(const Stack& stack) {
  constexpr std::string_view kScope = "torch::autograd::generated::";
  for (const Frame& frame : stack) {
    const size_t end = frame.function.find("::apply(");
    if (frame.function.starts_with(kScope) && end != std::string::npos && end > kScope.size()) {
      return frame.function.substr(kScope.size(), end - kScope.size());
    }
  }
  return {};
}

std::string short_place(const Frame& frame) {
  if (!frame.cell.empty()) return fmt::format("{}:{}", frame.cell, frame.line);
  if (frame.line != 0 || frame.is_python)
    return fmt::format("{}:{}", file_name(frame.file), frame.line);
  const std::string address = fmt::format("{}+{:#x}", file_name(frame.module), frame.address);
  return frame.function.empty()
             ? address
             : fmt::format("{} ({})", short_function_name(frame.function), address);
}

std::string place_with_source(const Frame& frame) {
  if (frame.line == 0) return short_place(frame);
  const std::string text = source_text(frame);
  return short_place(frame) + "  " +
         (text.empty()
              ? "in " + (frame.is_python ? frame.function : short_function_name(frame.function))
              : text);
}

std::string full_place(const Frame& frame) {
  const std::string place =
      frame.line != 0 || frame.is_python
          ? fmt::format("{}:{}", frame.cell.empty() ? frame.file : frame.cell, frame.line)
          : fmt::format("{}+{:#x}", frame.module, frame.address);
  return frame.function.empty() ? place : place + "  " + frame.function;
}

}  // namespace cudaguard::report
