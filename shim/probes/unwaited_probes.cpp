#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <thread>
#include <vector>

#include "shim/probes/probes.hpp"

namespace cudaguard::doctor {
namespace {

using namespace std::chrono_literals;

/// The ninth launch is guilty, and all are queued before it runs.
std::string queue(const std::string& /*cupti*/) {
  const Device device;
  const CUdeviceptr word = device.allocate(4);
  const Gate gate(device);
  for (int index = 2; index <= 20; ++index) check(device.store(index == 9 ? 0 : word), "a launch");
  gate.open();
  return std::to_string(TRY(cuStreamSynchronize, nullptr));
}

/// The second launch runs until the guard has printed a report.
std::string hang(const std::string& /*cupti*/) {
  const int messages = memfd_create("stderr", 0);
  dup2(messages, STDERR_FILENO);
  const Device device;
  const CUdeviceptr word = device.allocate(4);
  check(device.store(word), "the first launch");
  MUST(cuStreamSynchronize, nullptr);
  const Gate gate(device);
  const auto deadline = std::chrono::steady_clock::now() + 5s;
  std::string text(1U << 16, '\0');
  while (text.find("cudaguard: hang") == std::string::npos &&
         pread(messages, text.data(), text.size(), 0) >= 0 &&
         std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(10ms);
  }
  gate.open();
  MUST(cuStreamSynchronize, nullptr);
  return {};
}

/// The second of three captured launches is guilty.
std::string graph_fault(const std::string& /*cupti*/) {
  const Device device;
  const CUdeviceptr word = device.allocate(4);
  CUstream stream = nullptr;
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  MUST(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  MUST(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  for (const CUdeviceptr target : {word, CUdeviceptr{0}, word})
    check(device.store(target, stream), "a captured launch");
  MUST(cuStreamEndCapture, stream, &graph);
  MUST(cuGraphInstantiateWithFlags, &executable, graph, 0);
  TRY(cuGraphLaunch, executable, stream);
  return std::to_string(TRY(cuStreamSynchronize, stream));
}

struct StoreNode {
  const Device& device;
  CUdeviceptr word;
  void* argument = &word;
  CUDA_KERNEL_NODE_PARAMS parameters{device.store_kernel(), 1, 1, 1, 1, 1, 1, 0, &argument};
};

/// A row of nodes, each of which stores to a word of its own.
struct Chain {
  static constexpr size_t kLength = 3;

  Chain(const Device& device, CUdeviceptr words) {
    MUST(cuGraphCreate, &graph, 0);
    for (size_t i = 0; i < kLength; ++i) {
      const StoreNode node{device, words + 4 * i};
      MUST(cuGraphAddKernelNode, &nodes[i], graph, i > 0 ? &nodes[i - 1] : nullptr, i > 0 ? 1 : 0,
           &node.parameters);
    }
  }

  /// Its nodes and then its edges, in the driver's order.
  std::vector<CUgraphNode> shape() const {
    // The variant of CUDA 12.0, which later headers hide.
    const auto edges = reinterpret_cast<CUresult (*)(CUgraph, CUgraphNode*, CUgraphNode*, size_t*)>(
        load_symbol("libcuda.so.1", "cuGraphGetEdges"));
    size_t node_count = 0;
    size_t edge_count = 0;
    MUST(cuGraphGetNodes, graph, nullptr, &node_count);
    check(edges(graph, nullptr, nullptr, &edge_count), "cuGraphGetEdges");
    std::vector<CUgraphNode> all(node_count + 2 * edge_count);
    CUgraphNode* from = all.data() + node_count;
    MUST(cuGraphGetNodes, graph, all.data(), &node_count);
    check(edges(graph, from, from + edge_count, &edge_count), "cuGraphGetEdges");
    return all;
  }

  CUgraph graph = nullptr;
  std::array<CUgraphNode, kLength> nodes{};
};

/// Checks both kinds of update, and then makes the second node fault with a third.
std::string graph_updates(const std::string& /*cupti*/) {
  using Words = std::array<uint32_t, 2 * Chain::kLength>;
  const Device device;
  const CUdeviceptr words = device.allocate(sizeof(Words));
  const Chain first(device, words);
  const Chain second(device, words + sizeof(Words) / 2);
  const std::array shapes = {first.shape(), second.shape()};
  CUgraphExec executable = nullptr;
  const auto expect = [&](const Words& wanted, const std::string& step) {
    Words found{};
    MUST(cuMemsetD32, words, 0, found.size());
    MUST(cuGraphLaunch, executable, nullptr);
    MUST(cuMemcpyDtoH, found.data(), words, sizeof found);
    if (found != wanted) throw std::runtime_error("the graph's result is wrong after " + step);
    if (shapes != std::array{first.shape(), second.shape()})
      throw std::runtime_error("the program's graph has changed after " + step);
  };
  const auto aim_second_node_at = [&](CUdeviceptr word) {
    const StoreNode node{device, word};
    MUST(cuGraphExecKernelNodeSetParams, executable, first.nodes[1], &node.parameters);
  };

  MUST(cuGraphInstantiateWithFlags, &executable, first.graph, 0);
  expect({1, 1, 1, 0, 0, 0}, "its instantiation");
  CUgraphExecUpdateResultInfo outcome{};
  MUST(cuGraphExecUpdate, executable, second.graph, &outcome);
  expect({0, 0, 0, 1, 1, 1}, "an update from another graph");
  aim_second_node_at(words);
  expect({1, 0, 0, 1, 0, 1}, "an update of a node");
  aim_second_node_at(0);
  TRY(cuGraphLaunch, executable, nullptr);
  return std::to_string(TRY(cuStreamSynchronize, nullptr));
}

constexpr auto kProbes = std::to_array<Probe>({
    {"queue", queue},
    {"hang", hang},
    {"graph-fault", graph_fault},
    {"graph-updates", graph_updates},
});

}  // namespace

std::span<const Probe> unwaited_probes() { return kProbes; }

}  // namespace cudaguard::doctor
