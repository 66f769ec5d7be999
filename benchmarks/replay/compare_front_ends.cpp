// Replays each audited launch of a log from its PTX and from its machine code, and compares what
// the two do to global memory. The exit status is 1 if they contradict each other.
//
//     compare_front_ends LOG [ARCHITECTURE]
//
// An architecture other than the log's takes that machine code for the same launches. CUB's kernels
// are then left out, since it chooses the size of their blocks by the device.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "tools/report/replay/checkers/checkers.hpp"
#include "tools/report/replay/replayer.hpp"
#include "tools/report/symbolize/names.hpp"

namespace cudaguard::replay {
namespace {

constexpr std::chrono::seconds kTimeForALaunch{5};
/// ptxas fuses multiplies and adds, which changes the last bits of a float.
constexpr double kTolerance = 1e-3;

struct Byte {
  std::optional<uint64_t> meant_for;  ///< The address of the buffer that its pointer stems from.
  std::optional<uint64_t> word;       ///< Of a byte that was written: the four bytes around it.
};

/// A compiler may split and merge accesses, so they are compared byte by byte.
struct Trace {
  std::map<uint64_t, Byte> read;
  std::map<uint64_t, Byte> written;
  Gaps gaps;
  size_t violations = 0;
};

/// Checkers are made by plain functions, which can capture nothing.
Trace* current_trace = nullptr;

class Tracer : public Checker {
 public:
  explicit Tracer(const CheckerContext& context)
      : scene_(context.scene), pointers_(context.pointers) {}

  Mask on_access(const Access& access) override {
    for_each_lane(access.space == Space::kGlobal ? access.step.lanes : 0, [&](int lane) {
      // The two front ends make up different addresses for the module's variables.
      if (scene_.variable_near(access.addresses[lane])) return;
      const Object* object = pointers_.object_of(access.tags[lane]);
      auto& bytes = access.writes() ? current_trace->written : current_trace->read;
      for (uint32_t i = 0; i < access.size; ++i)
        bytes[access.addresses[lane] + i].meant_for =
            object ? std::optional(object->address) : std::nullopt;
    });
    return 0;
  }

 private:
  const Scene& scene_;
  const Pointers& pointers_;
};

Trace trace_of(const Scene& scene, uint64_t block) {
  Trace trace;
  current_trace = &trace;
  std::vector<MakeChecker*> checkers(kCheckers.begin(), kCheckers.end());
  checkers.push_back([](const CheckerContext& context) -> std::unique_ptr<Checker> {
    return std::make_unique<Tracer>(context);
  });
  Engine engine(scene, {}, checkers, std::chrono::steady_clock::now() + kTimeForALaunch);
  trace.violations = engine.run_block(block).violations.size();
  trace.gaps = engine.gaps;
  for (auto& [address, byte] : trace.written) {
    if (const Object* object = scene.live_at(address))
      byte.word = engine.memory().global.load(*object, address / 4 * 4, 4, false);
  }
  current_trace = nullptr;
  return trace;
}

struct Totals {
  std::map<std::string, uint64_t> counts;
  bool has_contradiction = false;

  void contradiction(const std::string& kernel, const std::string& what) {
    fmt::print(stderr, "{}: {}\n", kernel, what);
    has_contradiction = true;
    ++counts["contradictions"];
  }
};

bool are_close_floats(uint32_t a, uint32_t b) {
  const auto x = std::bit_cast<float>(a);
  const auto y = std::bit_cast<float>(b);
  // Small integers are subnormal as floats.
  const auto is_float = [](float value) { return value == 0 || std::isnormal(value); };
  return is_float(x) && is_float(y) &&
         std::abs(x - y) <= kTolerance * std::max({std::abs(x), std::abs(y), 0.01F});
}

/// Returns the first contradiction, or nothing.
std::string compare_bytes(const std::map<uint64_t, Byte>& ptx,
                          const std::map<uint64_t, Byte>& machine, bool is_ptx_whole,
                          Totals& totals) {
  for (const auto& [address, byte] : machine) {
    const auto other = ptx.find(address);
    if (other == ptx.end() && is_ptx_whole)
      return fmt::format("only the machine code touches {:#x}", address);
    if (other == ptx.end()) continue;
    const Byte& wanted = other->second;
    if (wanted.meant_for && byte.meant_for && wanted.meant_for != byte.meant_for)
      return fmt::format("they tie {:#x} to different buffers", address);
    if (wanted.meant_for)
      ++totals.counts[byte.meant_for ? "bytes tied to the same buffer"
                                     : "bytes tied by the PTX alone"];
    if (address % 4 != 0 || !wanted.word || !byte.word) continue;
    const bool is_equal = wanted.word == byte.word;
    if (!is_equal && !are_close_floats(*wanted.word, *byte.word))
      return fmt::format("they store {:#x} and {:#x} at {:#x}", *wanted.word, *byte.word, address);
    ++totals.counts[is_equal ? "stored words that are equal" : "stored floats that are close"];
  }
  return {};
}

void compare(const Scene& ptx, const Scene& machine, const std::string& kernel, Totals& totals) {
  bool is_ptx_whole = true;
  Gaps gaps;
  for (const uint64_t block : std::set<uint64_t>{0, ptx.launch.grid.count() - 1}) {
    const Trace wanted = trace_of(ptx, block);
    Trace found = trace_of(machine, block);
    // An atomic that hardware lacks becomes a load and a loop.
    std::erase_if(found.read, [&](const auto& byte) {
      return !wanted.read.contains(byte.first) && found.written.contains(byte.first);
    });
    is_ptx_whole = is_ptx_whole && wanted.gaps.are_none();
    gaps.add(found.gaps);
    std::string problem = compare_bytes(wanted.read, found.read, wanted.gaps.are_none(), totals);
    if (problem.empty())
      problem = compare_bytes(wanted.written, found.written, wanted.gaps.are_none(), totals);
    if (found.gaps.are_none() && found.written.size() < wanted.written.size())
      problem = "the machine code writes less";
    if (found.violations > wanted.violations) problem = "only the machine code has a violation";
    if (!problem.empty()) return totals.contradiction(kernel, problem);
  }
  ++totals.counts["launches compared"];
  totals.counts["launches followed wholly from PTX"] += is_ptx_whole ? 1 : 0;
  totals.counts["launches followed wholly from machine code"] += gaps.are_none() ? 1 : 0;
  if (!gaps.obstacle.empty() || (is_ptx_whole && !gaps.are_none()))
    fmt::print(stderr, "{}: followed in part. {}\n", kernel, gaps.obstacle);
}

bool compare_all(report::ProcessLog process, std::optional<unsigned> architecture) {
  report::Symbolizer symbolizer;
  Replayer replayer(symbolizer, std::chrono::hours(1));
  const uint32_t flags = process.header.flags & ~(log::kOnlyPtx | log::kOnlyMachineCode);
  unsigned& capability = process.devices.at(0).capability;
  const unsigned recorded = capability;
  const auto choose = [&](log::HeaderFlag code) {
    process.header.flags = flags | code;
    capability = code == log::kOnlyPtx ? recorded : architecture.value_or(recorded);
  };
  const auto name_of = [&](const report::Incident& audit) {
    return report::demangle(process.symbols.at(audit.subjects.at(0).record.symbol).name);
  };
  choose(log::kOnlyMachineCode);
  std::erase_if(process.audits, [&](const report::Incident& audit) {
    return capability != recorded && name_of(audit).find("cub::") != std::string::npos;
  });
  for (const report::Incident& audit : process.audits)
    replayer.expect(process, audit.subjects.at(0).record);
  Totals totals;
  for (const report::Incident& audit : process.audits) {
    const log::Operation& launch = audit.subjects.at(0);
    const auto replay_from = [&](log::HeaderFlag code) {
      choose(code);
      return replayer.run(process, audit, launch, {.block = 0});
    };
    const Replay ptx = replay_from(log::kOnlyPtx);
    const Replay machine = replay_from(log::kOnlyMachineCode);
    const std::string name = report::abridged(name_of(audit), 200);
    if (ptx.scene && machine.scene) {
      compare(*ptx.scene, *machine.scene, name, totals);
    } else {
      ++totals.counts["launches that lack one kind of code"];
    }
  }
  for (const auto& [what, count] : totals.counts) fmt::print("{:>10}  {}\n", count, what);
  return !totals.has_contradiction;
}

}  // namespace
}  // namespace cudaguard::replay

int main(int argc, char** argv) try {
  if (argc != 2 && argc != 3)
    throw std::runtime_error("usage: compare_front_ends LOG [ARCHITECTURE]");
  const auto architecture = argc == 3 ? std::optional<unsigned>(std::stoul(argv[2])) : std::nullopt;
  return cudaguard::replay::compare_all(cudaguard::report::read_log(argv[1]), architecture) ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "compare_front_ends: %s\n", error.what());
  return 2;
}
