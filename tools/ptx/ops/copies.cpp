// cp.async and the bulk copies. Each copies at once, so its group is always complete.
#include "tools/ptx/ops/copies.hpp"

#include <cstring>
#include <utility>

#include "tools/ptx/ops/lanewise.hpp"
#include "tools/ptx/ops/memory.hpp"
#include "tools/ptx/ops/memory_barriers.hpp"

namespace cudaguard::ptx {
namespace {

void run_copy(Warp& warp, const Instruction& in, Mask lanes) {
  for_each_lane(lanes, [&](int lane) {
    const uint64_t target = copy_address(warp, in, kCopyTarget, lane);
    const uint64_t origin = copy_address(warp, in, kCopyOrigin, lane);
    std::byte* to = warp.locate({lane, Space::kShared, target, in.mode, true});
    std::memset(to, 0, in.mode);
    if (const uint32_t count = bytes_to_read(warp, in, lane))
      std::memcpy(to, warp.locate({lane, Space::kGlobal, origin, in.mode, false}), count);
  });
}

/// A reduction has a type, and a plain copy has none.
void run_bulk_copy(Warp& warp, const Instruction& in, Mask lanes) {
  for_each_lane(lanes, [&](int lane) {
    const uint64_t target = copy_address(warp, in, kCopyTarget, lane);
    const uint64_t origin = copy_address(warp, in, kCopyOrigin, lane);
    const auto size = static_cast<uint32_t>(warp.read(in.source(kCopySize))[lane]);
    for (uint64_t at = 0; at < size; at += kBulkAlignment) {
      const std::byte* from = warp.locate({lane, in.source_space, origin + at, kBulkAlignment});
      std::byte* to = warp.locate({lane, in.space, target + at, kBulkAlignment, true});
      if (in.type.bits == 0) {
        std::memmove(to, from, kBulkAlignment);
      } else {
        reduce_into(in, to, {from, kBulkAlignment});
      }
    }
    if (has_barrier(in))
      count_copied_bytes(warp, lane, copy_address(warp, in, kCopyBarrier, lane), size);
  });
}

void take_address(Decoder& d) {
  const Term& term = d.next();
  if (term.kind != Term::kAddress) d.unsupported();
  Symbol symbol{.base = d.builder.linker().constant(0)};
  if (!term.name.empty()) symbol = d.builder.find(term.name);
  d.add_source(symbol.base);
  d.add_source(d.builder.linker().constant(static_cast<uint64_t>(symbol.offset) + term.offset));
}

/// The target's space comes first.
void take_both_ends(Decoder& d) {
  d.take_space();
  const Space target = std::exchange(d.out.space, Space::kGeneric);
  take_memory_modifiers(d);
  d.out.source_space = std::exchange(d.out.space, target);
  for (const Space space : {d.out.space, d.out.source_space}) {
    if (space != Space::kShared && space != Space::kGlobal) d.unsupported();
    take_address(d);
  }
}

void small_copy(Decoder& d) {
  take_both_ends(d);
  const Term& size = d.next();
  d.out.mode = size.number.bits;
  const size_t policies = d.take("L2::cache_hint") ? 1 : 0;
  d.add_source(d.terms_left() > policies ? d.next() : size, kB32);
  if (policies != 0) d.next();
  if (std::has_single_bit(d.out.mode) && d.out.space == Space::kShared &&
      d.out.source_space == Space::kGlobal)
    d.out.run = run_copy;
}

void bulk_copy(Decoder& d) {
  const bool is_tensor = d.take("tensor");
  d.out.role = is_tensor ? Role::kTensorCopy : Role::kBulkCopy;
  take_both_ends(d);
  if (is_tensor) {
    d.add_source(d.builder.linker().constant(0));
  } else {
    d.add_source(d.next(), kB32);
  }
  if (d.out.space == Space::kShared) take_address(d);
  // These signal the barriers of other blocks, or leave out some of the bytes.
  if (d.take_one_of({"multicast::cluster", "cta_group::2"}))
    return d.leave_out_as_opaque(kSignalsBarriers | kWritesShared | kReadsMemory);
  if (d.take("cp_mask")) return d.leave_out_as_opaque(kWritesGlobal | kReadsMemory);
  if (is_tensor) return d.leave_out();
  d.ignore({"mbarrier::complete_tx::bytes", "bulk_group"});
  skip_cache_policy(d);
  if (d.take("reduce") && !take_reduction(d)) return d.leave_out();
  d.out.run = run_bulk_copy;
}

void copy(Decoder& d) {
  if (!d.take("async")) d.unsupported();
  if (d.take("mbarrier")) return decode_arrival_after_copies(d);
  if (!d.take_one_of({"commit_group", "wait_group", "wait_all", "prefetch"}))
    return d.take("bulk") ? bulk_copy(d) : small_copy(d);
  d.take_the_rest();
  d.out.role = Role::kNoEffect;
  d.out.run = do_nothing;
}

constexpr auto kOpcodes = std::to_array<Opcode>({
    {"cp", Role::kAsyncCopy, copy},
});

}  // namespace

std::span<const Opcode> copy_opcodes() { return kOpcodes; }

}  // namespace cudaguard::ptx
