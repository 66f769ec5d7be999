// mbarrier.
#include "tools/ptx/ops/memory_barriers.hpp"

#include "tools/ptx/ops/lanewise.hpp"
#include "tools/ptx/ops/memory.hpp"

namespace cudaguard::ptx {
namespace {

/// PTX leaves the layout open. An arrival returns the object as it was before.
struct Barrier {
  uint64_t pending : 20;
  uint64_t expected : 20;
  uint64_t bytes : 21;  ///< Expected and not delivered. It wraps if a copy comes first.
  uint64_t phase : 2;
  uint64_t ignores_bytes : 1;
};
static_assert(sizeof(Barrier) == kBarrierSize);

enum Operation : uint32_t { kInit, kArrive, kArriveAndDrop, kDeliver, kTest, kTestParity };

bool is_over(const Barrier& now, uint32_t operation, uint64_t asked) {
  if (operation == kTestParity) return ((now.phase ^ asked) & 1) != 0;
  return now.phase != std::bit_cast<Barrier>(asked).phase;
}

void end_phase_if_complete(Warp& warp, Barrier& barrier) {
  if (barrier.pending != 0 || (barrier.bytes != 0 && barrier.ignores_bytes == 0)) return;
  barrier.pending = barrier.expected;
  ++barrier.phase;
  warp.has_let_others_on = true;
}

Barrier& barrier_at(Warp& warp, int lane, Space space, uint64_t address) {
  if ((space == Space::kGeneric ? space_of_generic(address) : space) != Space::kShared)
    warp.fail(Status::kInvalidAddressSpace, lane);
  return *reinterpret_cast<Barrier*>(warp.locate({lane, space, address, kBarrierSize, true}));
}

/// The sources are the address; a count, a state or a parity; and the bytes to expect or deliver.
void run_barrier(Warp& warp, const Instruction& in, Mask lanes) {
  Mask over = 0;
  for_each_lane(lanes, [&](int lane) {
    Barrier& barrier = barrier_at(warp, lane, in.space, warp.address(in, lane));
    const uint64_t value = warp.read(in.source(1))[lane];
    const uint64_t bytes = warp.read(in.source(2))[lane];
    if (in.mode == kInit) {
      barrier = {value, value, 0, 0, 0};
    } else if (in.mode >= kTest) {
      over |= Mask{is_over(barrier, in.mode, value)} << lane;
    } else {
      if (in.destination_count > 0)
        warp.write(in.operands[0])[lane] = std::bit_cast<uint64_t>(barrier);
      barrier.bytes += in.mode == kDeliver ? -bytes : bytes;
      if (in.mode == kArriveAndDrop) barrier.expected -= value;
      barrier.pending -= value;
      end_phase_if_complete(warp, barrier);
    }
  });
  if (in.mode >= kTest) warp.set_predicate(in.operands[0], lanes, over);
}

/// Expecting bytes alone is an arrival of no threads.
void take_operation(Decoder& d) {
  const bool expects = d.take("expect_tx");
  const std::optional<uint32_t> named =
      d.take_one_of({"init", "arrive", "arrive_drop", "complete_tx", "test_wait", "try_wait"});
  if (!named && !expects) d.unsupported();
  d.out.mode = std::min<uint32_t>(named.value_or(kArrive), kTest);
  if (d.out.mode == kTest && d.take("parity")) d.out.mode = kTestParity;
  if (d.peek().kind != Term::kAddress) d.add_destination(d.next());
  d.address(d.next());
  const auto add_number = [&](uint64_t number) {
    d.add_source(d.builder.linker().constant(number));
  };
  if (expects || d.out.mode == kDeliver) {
    add_number(expects && named ? 1 : 0);
    return d.add_source(d.next(), kB32);
  }
  if (d.terms_left() == 0) {
    add_number(1);
  } else {
    d.add_source(d.next(), kB64);
  }
  add_number(0);
}

void barrier(Decoder& d) {
  take_memory_modifiers(d);
  d.take_type();
  if (d.take("inval")) {
    d.next();
    d.out.role = Role::kNoEffect;
    d.out.run = do_nothing;
    return;
  }
  if (d.take("pending_count")) {
    d.operands({kB64});
    d.out.role = Role::kUnpredictable;
    d.out.run = lanewise<uint64_t>(
        [](uint64_t state) -> uint32_t { return std::bit_cast<Barrier>(state).pending; });
    return;
  }
  d.ignore({"noComplete"});
  take_operation(d);
  d.out.polls = d.out.mode >= kTest;
  if (d.out.polls && d.out.destination_count == 0) d.unsupported();
  if (d.out.polls && d.terms_left() > 0) d.next();  // A hint of how long to wait.
  d.out.run = run_barrier;
}

constexpr auto kOpcodes = std::to_array<Opcode>({
    {"mbarrier", Role::kMemoryBarrier, barrier},
});

}  // namespace

void count_copied_bytes(Warp& warp, int lane, uint64_t address, std::optional<uint32_t> bytes) {
  Barrier& barrier = barrier_at(warp, lane, Space::kShared, address);
  barrier.bytes -= bytes.value_or(0);
  if (!bytes) barrier.ignores_bytes = 1;
  end_phase_if_complete(warp, barrier);
}

// Copies are complete at once. So only an arrival that was not counted in as well has an effect.
void decode_arrival_after_copies(Decoder& d) {
  if (!d.take("arrive")) d.unsupported();
  take_memory_modifiers(d);
  d.take_type();
  d.out.role = Role::kMemoryBarrier;
  d.out.mode = kArrive;
  d.address(d.next());
  d.add_source(d.builder.linker().constant(d.take("noinc") ? 1 : 0));
  d.add_source(d.builder.linker().constant(0));
  d.out.run = run_barrier;
}

std::span<const Opcode> memory_barrier_opcodes() { return kOpcodes; }

}  // namespace cudaguard::ptx
