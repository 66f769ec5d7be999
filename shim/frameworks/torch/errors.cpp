#include "shim/frameworks/torch/errors.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>
#include <set>
#include <sstream>

#include "shim/base/gate.hpp"
#include "shim/base/import_patch.hpp"
#include "shim/base/loaded_modules.hpp"
#include "shim/cuda/driver.hpp"
#include "shim/incidents/delivery.hpp"
#include "shim/state/python/interpreter.hpp"

namespace cudaguard::torch {
namespace {

constexpr const char* kLead = "cudaguard's verdict: ";
/// The errors of libraries that meet the dead context, whose texts are not the runtime's.
constexpr std::array kLibraryErrors = {"CUDA error",    "CUDA driver error", "CUBLAS_STATUS_",
                                       "CUDNN_STATUS_", "CUSOLVER_STATUS_",  "CUFFT_"};

const char* (*own_error_string)(int error) = nullptr;
void (*own_set_error)(void* type, const char* text) = nullptr;

/// The caller may keep an error's text, so each is kept for good.
const char* keep(const std::string& text) {
  static std::mutex& mutex = *new std::mutex;
  static std::set<std::string>& texts = *new std::set<std::string>;
  const std::lock_guard lock(mutex);
  return texts.insert(text).first->c_str();
}

/// Null without a verdict.
[[gnu::noinline]] const char* with_verdict(const char* text) noexcept {
  const char* longer = nullptr;
  through_gate([&] {
    const std::string verdict = verdict_of(fatal_report());
    if (!verdict.empty()) longer = keep(text + ('\n' + verdict));
  });
  return longer;
}

const char* error_string(int error) {
  const char* text = own_error_string(error);
  // The runtime's numbers for these are the driver's.
  const char* longer =
      text && is_sticky(static_cast<CUresult>(error)) ? with_verdict(text) : nullptr;
  return longer ? longer : text;
}

void set_error(void* type, const char* text) {
  const auto has = [&](const char* part) { return std::strstr(text, part) != nullptr; };
  const bool wants_it =
      text && !has(kLead) && std::any_of(kLibraryErrors.begin(), kLibraryErrors.end(), has);
  const char* longer = wants_it ? with_verdict(text) : nullptr;
  own_set_error(type, longer ? longer : text);
}

}  // namespace

std::string verdict_of(const std::string& report) {
  constexpr std::string_view kTitle = "cudaguard: ";
  constexpr std::string_view kCommand = "  full report: ";
  if (!report.starts_with(kTitle)) return {};
  std::istringstream lines(report.substr(kTitle.size()));
  std::string line;
  std::getline(lines, line);
  std::string verdict = kLead + line;
  // A long title goes on in lines that are indented further than the summary.
  while (std::getline(lines, line) && line.starts_with("    ")) verdict += line.substr(3);
  verdict += ':';
  for (; lines && line.starts_with("  "); std::getline(lines, line)) verdict += line.substr(1);
  verdict += "\nCUDA is dead in this process until it is restarted.";
  while (std::getline(lines, line)) {
    if (line.starts_with(kCommand)) verdict += " Full report: " + line.substr(kCommand.size());
  }
  return verdict;
}

void hook_error_texts(const Library& library) {
  static std::atomic<bool> is_hooked{false};
  if (is_hooked.exchange(true)) return;
  own_error_string = library.symbol<const char*(int)>("cudaGetErrorString");
  own_set_error = python::symbol<void(void*, const char*)>("PyErr_SetString");
  std::vector<ImportPatch> patches;
  if (own_error_string)
    patches.push_back({"cudaGetErrorString", reinterpret_cast<void*>(&error_string)});
  if (own_set_error) patches.push_back({"PyErr_SetString", reinterpret_cast<void*>(&set_error)});
  for (const LoadedModule& module : loaded_modules()) {
    for (const char* name : {"/libc10_cuda.so", "/libtorch_cuda.so", "/libtorch_python.so"}) {
      if (module.path.ends_with(name))
        patch_imports(reinterpret_cast<const void*>(module.start), patches);
    }
  }
}

}  // namespace cudaguard::torch
