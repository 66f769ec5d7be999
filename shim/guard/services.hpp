// What the parts of the guard share.
#pragma once

#include "common/format/options.hpp"
#include "shim/checks/audit/audit.hpp"
#include "shim/checks/graphs/graphs.hpp"
#include "shim/checks/hangs/watcher.hpp"
#include "shim/checks/hazards/hazards.hpp"
#include "shim/checks/values/values.hpp"
#include "shim/device/events.hpp"
#include "shim/device/stream_probe.hpp"
#include "shim/incidents/incidents.hpp"

namespace cudaguard {

struct Services {
  /// Throws std::runtime_error if the log cannot be created.
  Services(Options chosen, const Driver& found, const std::string& log_path, uint64_t run)
      : options(std::move(chosen)),
        driver(found),
        recorder(log_path, run, load_unwinder(), options.values),
        contexts(driver, recorder),
        kernels(driver, recorder),
        codes(recorder),
        probe(driver, recorder),
        values(options, recorder),
        torch(options, recorder),
        incidents(options, driver, recorder, contexts, probe, torch,
                  AssertionTap::install(
                      reinterpret_cast<const void*>(driver.synchronize_context.function))),
        audits(recorder, incidents),
        graphs(options, driver, recorder, contexts, kernels, codes, probe, incidents),
        hazards(recorder, contexts, incidents),
        watcher(options, recorder, contexts, probe, incidents) {}

  /// Sets the context up, if that is still to be done and can harm nothing now.
  void set_up_resources(Context& context, const CallSite& site) {
    if (context.resources.is_set_up() || !site.may_use_device || !site.context ||
        context.handle != site.context || context.dead || recorder.open_captures > 0 ||
        !contexts.are_all_idle())
      return;
    probe.in_relaxed_mode([&] {
      context.resources.set_up(options, driver, recorder);
      return CUDA_SUCCESS;
    });
  }

  /// Any call may be the first to meet an earlier launch's error. Returns `result`.
  CUresult notice(CUresult result, const CallSite& site, CUstream stream = nullptr) {
    if (is_sticky(result)) {
      incidents.device_error(*contexts.of(site.context, stream), result, site);
    }
    return result;
  }

  const Options options;
  const Driver driver;
  Recorder recorder;
  Contexts contexts;
  KernelTable kernels;
  CodeTable codes;
  StreamProbe probe;
  ValueKeeper values;
  torch::Hooks torch;
  Incidents incidents;
  AuditQueue audits;
  Events events;
  Graphs graphs;
  Hazards hazards;
  Watcher watcher;
};

}  // namespace cudaguard
