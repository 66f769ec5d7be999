// atom and red.
#include <atomic>
#include <cstring>

#include "tools/ptx/ops/floats.hpp"
#include "tools/ptx/ops/memory.hpp"

namespace cudaguard::ptx {
namespace {

using U = uint64_t;

enum Operation : uint32_t {
  kAdd,
  kMin,
  kMax,
  kAnd,
  kOr,
  kXor,
  kInc,
  kDec,
  kExchange,
  kCompareAndSwap
};

U float_sum(const Instruction& in, U old, U value, Space space) {
  if (in.type == kF64)
    return to_register(from_register<double>(old) + from_register<double>(value));
  if (in.type == kF32) {
    // In global memory, single-precision atomics flush subnormal numbers.
    const auto flush = [&](float x) { return space == Space::kShared ? x : flushed(x); };
    return to_register(
        canonical(flush(flush(from_register<float>(old)) + flush(from_register<float>(value)))));
  }
  U packed = 0;
  for (int i = 0; i < in.type.packed; ++i) {
    const double sum = read_float(in, in.type, old, i) + read_float(in, in.type, value, i);
    packed |= U{narrow(sum, in.type)} << (16 * i);
  }
  return packed;
}

template <class T>
T updated(const Instruction& in, T old, T value, T replacement, Space space) {
  using Signed = std::make_signed_t<T>;
  const bool less = in.type.kind == Type::kSigned
                        ? static_cast<Signed>(value) < static_cast<Signed>(old)
                        : value < old;
  switch (in.mode) {
    case kAdd: return in.type.is_float() ? float_sum(in, old, value, space) : old + value;
    case kMin: return less ? value : old;
    case kMax: return less ? old : value;
    case kAnd: return old & value;
    case kOr: return old | value;
    case kXor: return old ^ value;
    case kInc: return old >= value ? 0 : old + 1;
    case kDec: return old == 0 || old > value ? value : old - 1;
    case kExchange: return value;
    default: return old == value ? replacement : old;
  }
}

/// Returns what was there before.
template <class T>
T update(const Instruction& in, std::byte* bytes, T value, T replacement, Space space) {
  std::atomic_ref cell(*reinterpret_cast<T*>(bytes));
  T old = cell.load();
  while (!cell.compare_exchange_weak(old, updated(in, old, value, replacement, space))) {
  }
  return old;
}

/// Each element of a vector is an atomic of its own.
template <class T>
void run_atomic(Warp& warp, const Instruction& in, Mask lanes) {
  const uint32_t size = in.elements * sizeof(T);
  for_each_lane(lanes, [&](int lane) {
    const U address = warp.address(in, lane);
    const Space space = in.space == Space::kGeneric ? space_of_generic(address) : in.space;
    if (space != Space::kGlobal && space != Space::kShared)
      warp.fail(Status::kInvalidAddressSpace, lane);
    std::byte* bytes = warp.locate({lane, in.space, address, size, true});
    const auto last = static_cast<T>(warp.read(in.operands[in.operand_count - 1])[lane]);
    std::array<T, Instruction::kMostOperands> old;
    for (size_t i = 0; i < in.elements; ++i) {
      const auto value = static_cast<T>(warp.read(in.source(1 + i))[lane]);
      old[i] = update(in, bytes + i * sizeof(T), value, last, space);
    }
    const std::span<const Operand> results =
        in.lists ? in.listed_results() : std::span(in.operands).first(in.destination_count);
    for (size_t i = 0; i < results.size(); ++i) warp.write(results[i])[lane] = old[i];
  });
}

template <class T>
void reduce_elements(const Instruction& in, std::byte* target, std::span<const std::byte> values) {
  for (size_t at = 0; at < values.size(); at += sizeof(T)) {
    T value = 0;
    std::memcpy(&value, &values[at], sizeof value);
    update(in, target + at, value, value, in.space);
  }
}

void atomic(Decoder& d) {
  if (d.take("async"))
    return d.leave_out_as_opaque(kWritesShared | kWritesGlobal | kSignalsBarriers);
  take_memory_modifiers(d);
  if (!take_reduction(d)) d.unsupported();
  const Type type = d.out.type;
  const size_t count = take_vector_length(d);
  if (d.name() == "atom" && (count > 1 ? d.listed_results() : d.destinations()) != count)
    d.unsupported();
  d.out.polls = d.name() == "atom";
  d.address(d.next());
  if (d.sources(type) != count) d.unsupported();
  if (d.out.mode == kCompareAndSwap) d.add_source(d.next(), type);
  skip_cache_policy(d);
  d.out.run =
      for_integer({Type::kBits, static_cast<uint8_t>(8 * type.bytes())},
                  []<class T>(T) -> Handler { return run_atomic<std::make_unsigned_t<T>>; });
}

constexpr auto kOpcodes = std::to_array<Opcode>({
    {"atom", Role::kAtomic, atomic},
    {"red", Role::kAtomic, atomic},
});

}  // namespace

bool take_reduction(Decoder& d) {
  d.ignore({"noftz"});
  d.out.mode =
      d.require_one_of({"add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"});
  const Type type = d.take_type();
  return type.bytes() >= sizeof(uint16_t) && (!type.is_float() || d.out.mode == kAdd);
}

void reduce_into(const Instruction& in, std::byte* target, std::span<const std::byte> values) {
  switch (in.type.bytes()) {
    case sizeof(uint16_t): return reduce_elements<uint16_t>(in, target, values);
    case sizeof(uint32_t): return reduce_elements<uint32_t>(in, target, values);
    default: return reduce_elements<uint64_t>(in, target, values);
  }
}

std::span<const Opcode> atomic_opcodes() { return kOpcodes; }

}  // namespace cudaguard::ptx
