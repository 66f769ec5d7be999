// Holds one operand against the shadow maps.
#pragma once

#include "common/format/operand_record.hpp"
#include "shim/checks/check.hpp"

namespace cudaguard {

/// From the weakest evidence to the strongest.
enum class Standing {
  kFine,
  kUnchecked,  ///< It is in mapped memory, but its own bounds are not known.
  kDoubtful,   ///< The map lacks some legal memory, so only a fault can prove it wrong.
  kWrong,
};

class Placement {
 public:
  Placement(const CheckTools& tools, const Context& context) : tools_(tools), context_(context) {}

  /// The quick test, which most operands pass. It fills in the record's room.
  bool is_fine(log::OperandRecord& operand) const;
  /// The same, with the slow search for what is amiss. The call is queued on `stream`.
  Standing judge(log::OperandRecord& operand, StreamKey stream) const;

 private:
  struct Room {
    ShadowMap::Ref buffer;  ///< The driver's. Null if there is none.
    bool is_piece = false;

    bool is_between_pieces() const { return buffer->is_segment && !is_piece; }
  };

  Room find_room(log::OperandRecord& operand) const;
  bool is_reachable(const ShadowMap::Buffer& buffer) const;
  bool has_a_buffer_for_each_matrix(const log::OperandRecord& operand) const;
  Standing judge_between_pieces(uint64_t address, const ShadowMap::Buffer& segment) const;
  Standing judge_outside(const log::OperandRecord& operand, StreamKey stream) const;
  bool is_unknown_to_all(uint64_t address) const;

  const CheckTools& tools_;
  const Context& context_;
};

}  // namespace cudaguard
