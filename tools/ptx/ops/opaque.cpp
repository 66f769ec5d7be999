// Instructions of clusters and of the asynchronous tensor cores. The executor cannot run them, but
// an observer can go on past them, since it is told what they may change.
#include "tools/ptx/ops/lanewise.hpp"

namespace cudaguard::ptx {
namespace {

void without_effect(Decoder& d) {
  d.take_the_rest();
  d.out.role = Role::kNoEffect;
  d.out.run = do_nothing;
}

template <uint32_t Effects>
void with_results(Decoder& d) {
  d.listed_results();
  d.leave_out_as_opaque(Effects);
}

void warpgroup_product(Decoder& d) {
  if (d.take_one_of({"fence", "commit_group", "wait_group"})) return without_effect(d);
  d.require_one_of({"mma_async"});
  with_results<kReadsMemory>(d);
}

/// No other instruction can read the tensor memory that these write.
void tensor_memory(Decoder& d) {
  if (d.take("ld")) {
    while (d.peek().kind != Term::kAddress) d.listed_results();
    return d.leave_out_as_opaque(0);
  }
  if (d.take("alloc")) return d.leave_out_as_opaque(kWritesShared);
  if (d.take("commit")) return d.leave_out_as_opaque(kSignalsBarriers);
  if (d.take_one_of({"mma", "cp"})) return d.leave_out_as_opaque(kReadsMemory);
  d.require_one_of({"st", "shift", "dealloc", "relinquish_alloc_permit", "wait::ld", "wait::st",
                    "fence::before_thread_sync", "fence::after_thread_sync"});
  d.leave_out_as_opaque(0);
}

void change_tensor_map(Decoder& d) {
  d.take_space();  // Of the target.
  d.leave_out_as_opaque(d.out.space == Space::kGlobal   ? kWritesGlobal
                        : d.out.space == Space::kShared ? kWritesShared
                                                        : kWritesGlobal | kWritesShared);
}

void cancel_cluster(Decoder& d) {
  if (d.take("query_cancel")) return with_results<0>(d);
  d.require_one_of({"try_cancel"});
  d.leave_out_as_opaque(kWritesShared | kSignalsBarriers);
}

void on_many_devices(Decoder& d) {
  if (d.take("ld_reduce")) return with_results<kReadsMemory>(d);
  d.require_one_of({"st", "red"});
  d.leave_out_as_opaque(kWritesGlobal);
}

constexpr auto kOpcodes = std::to_array<Opcode>({
    {"wgmma", Role::kOpaque, warpgroup_product},
    {"tcgen05", Role::kOpaque, tensor_memory},
    {"tensormap", Role::kOpaque, change_tensor_map},
    {"clusterlaunchcontrol", Role::kOpaque, cancel_cluster},
    {"multimem", Role::kOpaque, on_many_devices},
    {"mapa", Role::kOpaque, with_results<0>},
    {"getctarank", Role::kOpaque, with_results<0>},
    {"setmaxnreg", Role::kNoEffect, without_effect},
    {"applypriority", Role::kNoEffect, without_effect},
});

}  // namespace

std::span<const Opcode> opaque_opcodes() { return kOpcodes; }

}  // namespace cudaguard::ptx
