// What the fuzzers do with an input, and the unit tests with theirs. Each lets through every
// failure but the subject's own refusal, and returns whether the input was accepted.
#pragma once

#include <memory>

#include "tools/ptx/cubin.hpp"
#include "tools/ptx/image.hpp"
#include "tools/ptx/kernel.hpp"
#include "tools/report/diagnose/diagnose.hpp"
#include "tools/report/html/html.hpp"
#include "tools/report/read/limits.hpp"
#include "tools/report/render/json.hpp"
#include "tools/report/render/text.hpp"
#include "tools/report/replay/checkers/checkers.hpp"
#include "tools/report/replay/engine/engine.hpp"
#include "tools/report/replay/machine/decoder.hpp"
#include "tools/report/replay/machine/machine_code.hpp"
#include "tools/report/suppress/suppress.hpp"

namespace cudaguard::fuzz {

inline constexpr unsigned kAnyArchitecture = 9999;

inline void require_no_controls(std::string_view text) {
  if (std::any_of(text.begin(), text.end(),
                  [](unsigned char c) { return (c < ' ' && c != '\n') || c == 0x7f; })) {
    throw std::logic_error("the report holds a control character");
  }
}

inline bool report_on_log(std::string_view bytes, std::chrono::milliseconds replay_time = {}) {
  std::vector<report::ProcessLog> logs;
  try {
    logs.push_back(report::parse_log(bytes, "log.bin"));
  } catch (const report::UnusableLog&) {
    return false;
  }
  report::drop_incidents_past(logs[0], report::InputLimits().descriptions_of_one_log);
  report::Report found = report::diagnose(logs, {replay_time});
  report::Suppressor suppressor;
  suppressor.add_recorded(logs[0]);
  suppressor.apply(found);
  require_no_controls(report::render_html(found, false));
  require_no_controls(report::render_json(found));
  for (const auto detail : {report::Detail::kAtFault, report::Detail::kVerbose}) {
    require_no_controls(report::render_text(found, detail, false));
  }
  return true;
}

inline bool read_image(std::string_view bytes) {
  try {
    ptx::extract_ptx(bytes, kAnyArchitecture);
    if (const auto cubin = ptx::extract_cubin(bytes, kAnyArchitecture)) {
      const ptx::Module outline(ptx::outline_of_cubin(*cubin));
      const ptx::Cubin file(*cubin);
      for (const ptx::Signature& kernel : outline.functions())
        replay::machine::read_kernel(file, kernel.name);
    }
    return true;
  } catch (const ptx::Error&) {
    return false;
  }
}

/// The first warps of a block run too, for a moment.
inline bool replay_listing(std::string_view listing) {
  namespace machine = replay::machine;
  size_t count = 0;
  for (size_t at = 0; (at = listing.find(';', at + 1)) != std::string_view::npos;) ++count;
  machine::KernelImage image{.architecture = 90,
                             .text = std::string(count * machine::kInstructionSize, '\0'),
                             .parameter_base = 0x210,
                             .shared_start = 0x400,
                             .frame_size = 64};
  image.layout.static_shared_size = 1024;
  std::unique_ptr<replay::Code> code;
  try {
    code = machine::make_code(
        machine::decode(std::move(image), machine::instructions_in(listing, count)), {});
  } catch (const ptx::Error&) {
    return false;
  }
  constexpr uint64_t kBuffer = 0x7f00'0000'0000;
  const std::array<uint64_t, 4> arguments = {kBuffer, kBuffer + 64, 40, 0};
  const std::string contents(256, '\1');
  replay::Object buffer{.address = kBuffer, .size = contents.size()};
  buffer.bytes.add(0, contents);
  const replay::Scene scene{
      .code = code.get(),
      .layout = code->layout(),
      .launch = {.block = {40},
                 .arguments = std::string(log::bytes_of(arguments.data(), arguments.size()))},
      .buffers = replay::Layer({buffer})};
  replay::Engine(scene, {replay::Goal::kAssertion}, replay::kCheckers, {},
                 count % 2 == 0 ? replay::Tracing::kOrigins : replay::Tracing::kOff)
      .run_block(0);
  return true;
}

inline bool decode_ptx(std::string_view text) {
  try {
    const ptx::Module module{std::string(text)};
    ptx::Addresses addresses;
    for (const ptx::Variable& variable : module.variables()) addresses[variable.name] = 0x1000;
    for (const ptx::Variable& variable : module.variables()) {
      module.initial_bytes(variable, addresses);
    }
    for (const ptx::Signature& function : module.functions()) {
      if (function.is_kernel) ptx::decode_kernel(module, function, addresses);
    }
    return true;
  } catch (const ptx::Error&) {
    return false;
  }
}

}  // namespace cudaguard::fuzz
