// What an instruction does, for an observer that follows values without running the code.
#pragma once

#include <cstdint>

namespace cudaguard::ptx {

/// An opcode's row in ops/ gives its role. The decoder refines it where a modifier or an operand
/// makes the instruction into something else.
enum class Role : uint8_t {
  // Each destination is a function of the same lane's sources. The roles after the first can hand a
  // pointer on.
  kCompute,
  kMove,
  kAdd,
  kSubtract,
  kMultiplyAdd,
  kAnd,
  kOr,
  kNoEffect,  ///< A fence, a hint or a wait, which changes neither a register nor memory.

  // These write registers only, but each by a rule of its own.
  kSelect,
  kCarryOut,       ///< It sets the carry flag.
  kCarryIn,        ///< It reads the carry flag, and may set it.
  kExchange,       ///< Between lanes.
  kUnpredictable,  ///< Hardware may give another result: clocks, approximations.

  // These may access memory, most of them at their first source.
  kLoad,
  kStore,
  kAtomic,
  kAsyncCopy,  ///< ops/copies.hpp has the operands of this role and the next two.
  kBulkCopy,
  kTensorCopy,  ///< A tensor map says which global memory it takes, and how much.
  kMatrixLoad,  ///< ops/matrices.hpp has the operands of this role and the next.
  kMatrixStore,
  kMemoryBarrier,  ///< An operation on an mbarrier object.
  /// Its listed results cannot be told, and its `effects` say what else it may do.
  kOpaque,

  // These decide where or when a thread goes on.
  kBranch,
  kIndexedBranch,
  kCall,
  kReturn,
  kExit,
  kAssertion,
  kTrap,
  kService,  ///< A call of printf, malloc or free.
  kBlockBarrier,
  kBarrierArrival,  ///< The thread counts toward a block's barrier, and does not wait there.
  kWarpBarrier,
  kUnsupported,  ///< Nothing is known of it, and the instruction's text says why.
};

/// What an instruction of Role::kOpaque may do, at addresses that cannot be told.
enum Effect : uint8_t {
  kReadsMemory = 1U << 0,
  kWritesShared = 1U << 1,
  kWritesGlobal = 1U << 2,
  kSignalsBarriers = 1U << 3,  ///< Or it lets other blocks signal those of this one.
};

// An observer asks these of every instruction, so they rely on the order of the groups above.
constexpr bool is_lanewise(Role role) { return role < Role::kSelect; }
constexpr bool writes_only_registers(Role role) { return role < Role::kLoad; }
constexpr bool accesses_memory(Role role) { return role >= Role::kLoad && role < Role::kBranch; }
constexpr bool is_control(Role role) { return role >= Role::kBranch; }

}  // namespace cudaguard::ptx
