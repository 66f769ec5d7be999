// The operands of asynchronous copies, for the executor and its observers alike.
#pragma once

#include <algorithm>

#include "tools/ptx/run/warp.hpp"

namespace cudaguard::ptx {

/// The sources of an instruction with Role::kAsyncCopy, kBulkCopy or kTensorCopy. Each address has
/// its offset in the source behind it.
enum CopyOperand : size_t { kCopyTarget = 0, kCopyOrigin = 2, kCopySize = 4, kCopyBarrier = 5 };

/// Of the addresses and the size of a bulk copy.
inline constexpr uint32_t kBulkAlignment = 16;

inline uint64_t copy_address(const Warp& warp, const Instruction& in, CopyOperand which, int lane) {
  const Operand& base = in.source(which);
  const uint64_t sum = warp.read(base)[lane] + warp.read(in.source(which + 1))[lane];
  return base.bits < 64 ? static_cast<uint32_t>(sum) : sum;
}

/// Whether the copy counts its bytes at an mbarrier.
inline bool has_barrier(const Instruction& in) { return in.operand_count > kCopyBarrier; }

/// cp.async writes `mode` bytes. It reads only this many of them, and fills the rest with zeros.
inline uint32_t bytes_to_read(const Warp& warp, const Instruction& in, int lane) {
  const Operand& size = in.source(kCopySize);
  if (size.bits == kPred.bits) return (warp.predicate(size) >> lane & 1) != 0 ? 0 : in.mode;
  return std::min(static_cast<uint32_t>(warp.read(size)[lane]), in.mode);
}

}  // namespace cudaguard::ptx
