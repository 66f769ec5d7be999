// Follows the program's graphs from their making to their launches.
#pragma once

#include <unordered_set>

#include "shim/checks/graphs/mark_nodes.hpp"
#include "shim/checks/graphs/node_reader.hpp"
#include "shim/incidents/incidents.hpp"

namespace cudaguard {

/// Thread-safe.
class Graphs {
 public:
  struct Start {
    std::shared_ptr<const GraphRun> run;  ///< Null for a graph that was not seen to be made.
    bool has_collective = false;
    /// Those that the graph holds, and that have gone to others or to the driver since its last
    /// launch.
    std::vector<log::BufferRecord> freed_buffers;
  };

  Graphs(const Options& options, const Driver& driver, Recorder& recorder, Contexts& contexts,
         KernelTable& kernels, CodeTable& codes, StreamProbe& probe, Incidents& incidents);

  // These follow a call that has succeeded.
  void captured(const CallSite& site, CUstream stream, const NodeWork& work);
  void added(const CallSite& site, const NodeAddition& call);
  void cloned(const GraphClone& call) {
    nodes_.origins.copied(call.original, *call.clone, nullptr);
  }
  void updated(const CallSite& site, const NodeUpdate& call);

  After guard_instantiation(const CallSite& site, const Instantiation& call);
  void destroy(CUgraph graph) { nodes_.origins.destroyed(graph); }
  void destroy_executable(const void* handle);

  Start begin_run(const void* handle);
  /// The driver has refused it.
  void cancel_run(const void* handle);
  void warn_of_launch(const Context& context, const PendingLaunch& launch,
                      const log::BufferRecord& freed);

 private:
  struct Executable {
    std::shared_ptr<Context> context;
    std::shared_ptr<Plan> plan;
    OwnKernels kernels;
    uint32_t runs = 0;
    bool has_collective = false;
    /// A node inside a child graph has been changed. The entry stays, since its marks are still
    /// written.
    bool is_unknown = false;
    std::unordered_map<CUgraphNode, uint32_t> positions;  ///< Of the nodes that it was made from.
    std::unordered_set<log::Sequence> held;  ///< Buffers, by their allocation. Some may be no more.
    std::vector<log::BufferRecord> freed;
    uint64_t freed_untold = 0;  ///< Those for which that list had no room.
    /// The notes on tensors, with the process's count of launches at that time.
    std::vector<std::pair<log::IncidentRecord*, uint64_t>> notes;
  };
  struct Pending;

  bool is_on_one_device(const Pending& pending, CUgraph graph) const;
  bool is_kept_in_place(const log::BufferRecord& freed) const;
  void add_marks(Pending& pending, const Instantiation& call);
  void instantiated(Pending& pending, const Instantiation& call);
  void hold(Executable& executable, const Step& step);
  void buffer_freed(const log::BufferRecord& buffer);
  uint64_t launches() const { return recorder_.writer().launches(); }

  const Options& options_;
  const Driver& driver_;
  Recorder& recorder_;
  Contexts& contexts_;
  StreamProbe& probe_;
  Incidents& incidents_;
  NodeReader nodes_;
  std::mutex mutex_;
  std::unordered_map<const void*, Executable> executables_;
};

}  // namespace cudaguard
