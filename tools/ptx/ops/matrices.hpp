// Where the loads and stores of matrices go, for the executor and its observers alike.
#pragma once

#include "tools/ptx/run/warp.hpp"

namespace cudaguard::ptx {

/// Of an instruction with Role::kMatrixLoad or Role::kMatrixStore. Its sources are an address and a
/// stride in elements, and its `mode` is the alignment of each row.
inline const Fragment& moved_fragment(const Instruction& in) { return in.lists->fragments[0]; }

/// Lane n stands for row n.
inline Mask lanes_with_rows(const Instruction& in) {
  return static_cast<Mask>((uint64_t{1} << moved_fragment(in).rows()) - 1);
}

inline uint64_t row_address(const Warp& warp, const Instruction& in, int lane) {
  const uint64_t stride = static_cast<uint32_t>(warp.read(in.source(1))[lane]);
  const uint64_t sum = warp.address(in, lane) + lane * stride * moved_fragment(in).bits / 8;
  return in.source(0).bits < 64 ? static_cast<uint32_t>(sum) : sum;
}

}  // namespace cudaguard::ptx
