#include "shim/state/launches/graph_run.hpp"

namespace cudaguard {
namespace {

std::vector<bool> running_steps(const GraphRun& run) {
  const Plan& plan = *run.plan;
  const size_t count = plan.steps.size();
  const MarkWords* marks = plan.marks.get();
  // Until one replay has been counted, nothing shows that the marks work.
  const bool marks_tell = marks && marks->are_intact() && marks->at(0) != 0;
  std::vector<bool> running(count, !marks_tell);
  if (!marks_tell || marks->at(0) != run.number) return running;
  std::vector<bool> may_be_done(count);
  for (size_t i = 0; i < count; ++i) {
    const Step& step = *plan.steps[i];
    const bool is_ready = std::all_of(step.after.begin(), step.after.end(),
                                      [&](uint32_t earlier) { return may_be_done[earlier]; });
    may_be_done[i] = step.mark == 0 ? is_ready : marks->at(step.mark) == kStepIsDone;
    running[i] = is_ready && (step.mark == 0 || !may_be_done[i]);
  }
  return running;
}

}  // namespace

PendingLaunch as_part_of(const log::OperationRecord& launch, const Plan& plan,
                         const PendingLaunch& work, uint32_t number) {
  PendingLaunch node = work;
  log::OperationRecord& record = node.operation.record;
  record.sequence = launch.sequence;
  record.index = launch.index;
  record.occurrence = launch.occurrence;
  record.stream = launch.stream;
  record.thread = launch.thread;
  record.state = launch.state;
  record.graph_stack = launch.stack;
  record.node = number;
  for (const auto& step : plan.steps) record.nodes += step->work.size();
  return node;
}

bool has_lost_node_marks(const PendingLaunch& launch) {
  const Plan* plan = launch.graph ? launch.graph->plan.get() : nullptr;
  return plan && plan->steps.size() > 1 && plan->marks && !plan->marks->are_intact();
}

std::vector<PendingLaunch> running_nodes(const PendingLaunch& launch, size_t most) {
  const Plan& plan = *launch.graph->plan;
  const std::vector<bool> running = running_steps(*launch.graph);
  std::vector<PendingLaunch> nodes;
  for_each_node(plan, [&](const PendingLaunch& work, uint32_t number, size_t step) {
    if (running[step] && nodes.size() < most)
      nodes.push_back(as_part_of(launch.operation.record, plan, work, number));
  });
  return nodes;
}

}  // namespace cudaguard
