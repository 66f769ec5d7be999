// Loads, stores and fences.
#include "tools/ptx/ops/memory.hpp"

#include <atomic>

#include "tools/ptx/ops/lanewise.hpp"

namespace cudaguard::ptx {
namespace {

// Other streams and the host use the same memory meanwhile, hence the atomic accesses. They cost
// nothing on x86.

template <class T>
T load(std::byte* bytes) {
  return std::atomic_ref(*reinterpret_cast<T*>(bytes)).load(std::memory_order_acquire);
}

template <class T>
void run_load(Warp& warp, const Instruction& in, Mask lanes) {
  const uint32_t size = in.destination_count * sizeof(T);
  for_each_lane(lanes, [&](int lane) {
    std::byte* bytes = warp.locate({lane, in.space, warp.address(in, lane), size, false});
    for (size_t i = 0; i < in.destination_count; ++i) {
      warp.write(in.operands[i])[lane] = to_register(load<T>(bytes + i * sizeof(T)));
    }
  });
}

/// A kernel's argument at a fixed place is the same for all lanes.
template <class T>
void run_load_argument(Warp& warp, const Instruction& in, Mask lanes) {
  const int first = std::countr_zero(lanes);
  run_load<T>(warp, in, Mask{1} << first);
  for (size_t i = 0; i < in.destination_count; ++i) {
    Row& row = warp.write(in.operands[i]);
    assign(row, lanes, [value = row[first]](int /*lane*/) { return value; });
  }
}

template <class T>
void run_store(Warp& warp, const Instruction& in, Mask lanes) {
  const size_t count = in.operand_count - 1;
  const uint32_t size = count * sizeof(T);
  for_each_lane(lanes, [&](int lane) {
    std::byte* bytes = warp.locate({lane, in.space, warp.address(in, lane), size, true});
    for (size_t i = 0; i < count; ++i) {
      std::atomic_ref(reinterpret_cast<T*>(bytes)[i])
          .store(static_cast<T>(warp.read(in.source(1 + i))[lane]), std::memory_order_release);
    }
  });
}

template <class Make>
Handler for_size(Type type, Make make) {
  const Type integer{type.kind == Type::kSigned ? Type::kSigned : Type::kBits,
                     static_cast<uint8_t>(8 * type.bytes())};
  if (integer.bits != 8) return for_integer(integer, make);
  return integer.kind == Type::kSigned ? make(int8_t{}) : make(uint8_t{});
}

void decode_load(Decoder& d) {
  d.out.polls = take_memory_modifiers(d);
  if (d.take("b128")) {
    d.listed_results();
    return d.leave_out_as_opaque(kReadsMemory);
  }
  const Type type = d.take_type();
  if (d.destinations() != take_vector_length(d)) d.unsupported();
  d.address(d.next());
  skip_cache_policy(d);
  const bool uniform = d.out.space == Space::kParameter && d.out.source(0).bank == Bank::kConstant;
  d.out.run = for_size(
      type, [&]<class T>(T) -> Handler { return uniform ? run_load_argument<T> : run_load<T>; });
}

void decode_store(Decoder& d) {
  if (d.take("async"))
    return d.leave_out_as_opaque(kWritesShared | kWritesGlobal | kSignalsBarriers);
  if (d.take("bulk")) return d.leave_out_as_opaque(kWritesShared);
  take_memory_modifiers(d);
  if (d.take("b128") && (d.out.space == Space::kGlobal || d.out.space == Space::kShared))
    return d.leave_out_as_opaque(d.out.space == Space::kGlobal ? kWritesGlobal : kWritesShared);
  const Type type = d.take_type();
  d.address(d.next());
  if (d.sources(type) != take_vector_length(d)) d.unsupported();
  skip_cache_policy(d);
  d.out.run =
      for_size(type, []<class T>(T) -> Handler { return run_store<std::make_unsigned_t<T>>; });
}

/// The strongest fence stands for all, whatever their scope and proxy.
void fence(Decoder& d) {
  d.take_the_rest();
  d.out.run = [](Warp& /*warp*/, const Instruction& /*in*/, Mask /*lanes*/) {
    static std::atomic<int> full_barrier;
    ++full_barrier;
  };
}

/// A prefetch never faults.
void prefetch(Decoder& d) {
  d.take_the_rest();
  d.out.run = do_nothing;
}

/// The policy is opaque and only ever a hint, so any value will do.
void create_policy(Decoder& d) {
  d.operands({});
  d.take_the_rest();
  d.out.run = do_nothing;
}

constexpr auto kOpcodes = std::to_array<Opcode>({
    {"ld", Role::kLoad, decode_load},
    {"ldu", Role::kLoad, decode_load},
    {"st", Role::kStore, decode_store},
    {"membar", Role::kNoEffect, fence},
    {"fence", Role::kNoEffect, fence},
    {"createpolicy", Role::kUnpredictable, create_policy},
    {"prefetch", Role::kNoEffect, prefetch},
    {"prefetchu", Role::kNoEffect, prefetch},
});

}  // namespace

bool take_memory_modifiers(Decoder& decoder) {
  decoder.take_space();
  decoder.out.is_invariant = decoder.take("nc");
  decoder.ignore({"weak",
                  "cta",
                  "cluster",
                  "gpu",
                  "sys",
                  "ca",
                  "cs",
                  "lu",
                  "wb",
                  "wt",
                  "mmio",
                  "L1::evict_normal",
                  "L1::evict_unchanged",
                  "L1::evict_first",
                  "L1::evict_last",
                  "L1::no_allocate",
                  "L2::evict_normal",
                  "L2::evict_first",
                  "L2::evict_last",
                  "L2::64B",
                  "L2::128B",
                  "L2::256B"});
  return decoder.take_one_of({"volatile", "relaxed", "acquire", "release", "acq_rel", "cv", "cg"})
      .has_value();
}

size_t take_vector_length(Decoder& decoder) {
  const std::optional<uint32_t> choice = decoder.take_one_of({"v2", "v4", "v8"});
  decoder.out.elements = choice ? 2U << *choice : 1;
  return decoder.out.elements;
}

void skip_cache_policy(Decoder& decoder) {
  if (decoder.take("L2::cache_hint")) decoder.next();
}

std::span<const Opcode> memory_opcodes() { return kOpcodes; }

}  // namespace cudaguard::ptx
