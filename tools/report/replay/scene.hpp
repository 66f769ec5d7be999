// A recorded launch as a replay sees it, and what a replay can find in it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tools/ptx/executor.hpp"

namespace cudaguard::replay {

struct Object {
  enum State { kLive, kFreed, kOutOfReach };

  uint64_t address = 0;
  uint64_t size = 0;
  State state = kLive;
  /// False for a piece of something larger, such as one of several adjacent mappings.
  bool is_whole = true;
  std::string_view bytes;  ///< Before the launch. Empty if unknown.
  uint64_t id = 0;         ///< The caller's.

  uint64_t end() const { return address + size; }
};

/// Objects that do not overlap.
class Layer {
 public:
  Layer() = default;
  explicit Layer(std::vector<Object> objects);

  /// The last that starts at or below the address.
  const Object* at_or_below(uint64_t address) const;
  const Object* at(uint64_t address) const;

 private:
  std::vector<Object> objects_;
};

/// A module's variables get addresses this far apart, above all real ones.
inline constexpr uint64_t kVariableSpacing = uint64_t{1} << 36;
inline constexpr uint64_t kFirstVariable = (uint64_t{1} << 52) + kVariableSpacing / 2;

struct Scene {
  const ptx::Kernel* kernel = nullptr;
  ptx::Launch launch;
  Layer tensors;
  Layer buffers;              ///< The driver's live ones.
  std::vector<Object> freed;  ///< The last to be freed first.
  bool reads_pageable_memory = false;
  /// The layers may have only the objects near the launch's pointers. Whether another may be here.
  std::function<bool(uint64_t address)> may_be_in_unlisted = [](uint64_t) { return true; };

  /// The finest live object that holds this byte.
  const Object* live_at(uint64_t address) const;
  /// What a pointer with this value was made for. It may point at the end.
  const Object* owner_of(uint64_t pointer) const;
  /// Whether hardware has no page there that this device can use.
  bool would_fault(uint64_t address) const;
  /// Of the pieces that adjoin this one without a gap, the last on the way to the address.
  const Object& last_piece_toward(const Object& piece, uint64_t address) const;
  bool was_freed(uint64_t address) const;
};

/// The element in global memory that a value was computed from.
struct Origin {
  uint64_t address = 0;
  uint32_t size = 0;
  bool is_float = false;
};

struct Violation {
  enum Kind { kOutOfBounds, kFreed, kOutOfReach, kUnmapped, kMisaligned, kAssertion };

  Kind kind = kOutOfBounds;
  ptx::Space space = ptx::Space::kGlobal;
  bool writes = false;
  uint32_t size = 0;
  uint64_t address = 0;
  const Object* object = nullptr;
  /// Without an object: where the variable, or the shared or local memory, starts and its size.
  uint64_t start = 0;
  uint64_t limit = 0;
  std::string_view variable;
  const ptx::Instruction* instruction = nullptr;
  ptx::Dim3 block;
  ptx::Dim3 thread;
  std::optional<Origin> origin;

  /// Hardware rounds shared memory, local memory and variables up, so this need not fault.
  bool may_be_in_slack() const {
    constexpr uint64_t kSlack = 1024;
    return kind == kOutOfBounds && !object && address - start < limit + kSlack;
  }

  /// From the start of its object, variable or memory. Addresses on the chip have 32 bits.
  int64_t offset() const {
    const auto distance = static_cast<int64_t>(address - (object ? object->address : start));
    return space != ptx::Space::kGlobal && address >> 32 == 0 ? static_cast<int32_t>(distance)
                                                              : distance;
  }

  bool is_same_defect(const Violation& other) const {
    return kind == other.kind && space == other.space && object == other.object &&
           start == other.start && writes == other.writes && (offset() < 0) == (other.offset() < 0);
  }
};

/// Which violation explains what was seen on the device.
struct Goal {
  enum Kind { kFault, kMisalignment, kAssertion, kDamage, kAny, kFootprint };

  Kind kind = kAny;
  uint64_t damaged_byte = 0;
  uint32_t assertion_line = 0;  ///< Zero for any.
  std::optional<uint64_t> block;
  /// With kDamage: where the redzone's buffer starts, if only that buffer's own overrun will do.
  /// Any of its writes up to `last_damaged_byte` then counts.
  std::optional<uint64_t> zone_owner;
  uint64_t last_damaged_byte = 0;
  /// With kFootprint, which nothing meets: the defect whose accesses are collected.
  const Violation* defect = nullptr;
};

}  // namespace cudaguard::replay
