// mbarrier, without the counting of bytes that only bulk copies need.
#include "tools/ptx/ops/lanewise.hpp"
#include "tools/ptx/ops/memory.hpp"

namespace cudaguard::ptx {
namespace {

/// PTX leaves the layout open. An arrival returns the object as it was before.
struct Barrier {
  uint64_t pending : 20;
  uint64_t expected : 20;
  uint64_t phase : 24;
};

enum Operation : uint32_t { kInit, kArrive, kArriveAndDrop, kTest, kTestParity };

bool is_over(const Barrier& now, uint32_t operation, uint64_t asked) {
  if (operation == kTestParity) return ((now.phase ^ asked) & 1) != 0;
  return now.phase != std::bit_cast<Barrier>(asked).phase;
}

void arrive(Barrier& barrier, uint32_t count, bool drops) {
  if (drops) barrier.expected -= count;
  barrier.pending -= count;
  if (barrier.pending == 0) barrier = {barrier.expected, barrier.expected, barrier.phase + 1U};
}

/// The sources are the address, and a count, a state or a parity.
void run_barrier(Warp& warp, const Instruction& in, Mask lanes) {
  Mask over = 0;
  for_each_lane(lanes, [&](int lane) {
    const uint64_t address = warp.address(in, lane);
    const Space space = in.space == Space::kGeneric ? space_of_generic(address) : in.space;
    if (space != Space::kShared) warp.fail(Status::kInvalidAddressSpace, lane);
    auto& barrier =
        *reinterpret_cast<Barrier*>(warp.locate({lane, in.space, address, sizeof(Barrier), true}));
    const uint64_t value = warp.read(in.source(1))[lane];
    if (in.mode == kInit) {
      barrier = {value, value, 0};
    } else if (in.mode >= kTest) {
      over |= Mask{is_over(barrier, in.mode, value)} << lane;
    } else {
      if (in.destination_count > 0)
        warp.write(in.operands[0])[lane] = std::bit_cast<uint64_t>(barrier);
      arrive(barrier, value, in.mode == kArriveAndDrop);
    }
  });
  if (in.mode >= kTest) warp.set_predicate(in.operands[0], lanes, over);
}

void barrier(Decoder& d) {
  take_memory_modifiers(d);
  d.take_type();
  if (d.take("inval")) {
    d.next();
    d.out.run = do_nothing;
    return;
  }
  if (d.take("pending_count")) {
    d.operands({kB64});
    d.out.run = lanewise<uint64_t>(
        [](uint64_t state) -> uint32_t { return std::bit_cast<Barrier>(state).pending; });
    return;
  }
  d.out.mode = std::min<uint32_t>(
      d.require_one_of({"init", "arrive", "arrive_drop", "test_wait", "try_wait"}), kTest);
  if (d.out.mode == kTest && d.take("parity")) d.out.mode = kTestParity;
  d.ignore({"noComplete"});
  if (d.out.mode != kInit) d.add_destination(d.next());
  d.address(d.next());
  if (d.terms_left() == 0) {
    d.add_source(d.builder.linker().constant(1));
  } else {
    d.add_source(d.next(), kB64);
  }
  d.out.polls = d.out.mode >= kTest;
  if (d.out.polls && d.terms_left() > 0) d.next();  // A hint of how long to wait.
  d.out.run = run_barrier;
}

constexpr auto kOpcodes = std::to_array<Opcode>({
    {"mbarrier", Role::kMemoryBarrier, barrier},
});

}  // namespace

// Copies are complete at once. So only an arrival that was not counted in as well has an effect.
void decode_arrival_after_copies(Decoder& d) {
  if (!d.take("arrive")) d.unsupported();
  take_memory_modifiers(d);
  d.take_type();
  d.out.role = Role::kMemoryBarrier;
  d.out.mode = kArrive;
  d.address(d.next());
  d.add_source(d.builder.linker().constant(1));
  d.out.run = d.take("noinc") ? run_barrier : do_nothing;
}

std::span<const Opcode> memory_barrier_opcodes() { return kOpcodes; }

}  // namespace cudaguard::ptx
