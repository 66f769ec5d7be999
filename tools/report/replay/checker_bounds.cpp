// Whether an access is allowed. An address belongs to the object whose pointer it was derived from,
// however far away it lands.
#include <algorithm>

#include "tools/report/replay/checker.hpp"

namespace cudaguard::replay {
namespace {

using ptx::Space;

constexpr uint64_t kLowestPointer = 1U << 16;
constexpr size_t kMostTagged = (kMixed - 1) / 2;
constexpr uint64_t kJustBehind = 256;

bool fits(uint64_t offset, uint32_t size, uint64_t limit) {
  return offset < limit && limit - offset >= size;
}

}  // namespace

Tag Checker::tag_of(uint64_t pointer) {
  const Object* object = pointer >= kLowestPointer ? scene_.owner_of(pointer) : nullptr;
  if (!object) return 0;
  auto known = std::find_if(tagged_.begin(), tagged_.end(),
                            [&](const Tagged& one) { return one.object == object; });
  if (known == tagged_.end() && tagged_.size() == kMostTagged) return kMixed;
  if (known == tagged_.end()) {
    const bool is_plain =
        object->is_whole && object->state == Object::kLive && object->bytes.empty();
    known = tagged_.insert(known, {object, object->address, is_plain ? object->size : 0});
  }
  return 2 * (known - tagged_.begin()) + (pointer == object->address ? 1 : 2);
}

const Object* Checker::object_of(Tag tag) const {
  return tag != 0 && tag != kMixed ? tagged_[(tag - 1) / 2].object : nullptr;
}

/// Whether the pointer may have been meant for another object than the one it points into.
bool Checker::has_excuse(const Touch& touch, const Object& object) const {
  const Object* there = scene_.live_at(touch.address);
  const bool in_other_object = there && there != &object && there->is_whole;
  // The end of one object is the start of the next.
  if (touch.tag % 2 == 1) return in_other_object && there->end() == object.address;
  // An overrun that is proven does not end where it reaches its victim.
  if (goal_.kind == Goal::kFootprint && goal_.defect->object == &object) return false;
  // A pointer into the middle may have been moved there on purpose, as for indices that start at 1.
  if (in_other_object || goal_.kind != Goal::kAny) return in_other_object;
  return touch.address + touch.size - object.end() > kJustBehind &&
         scene_.may_be_in_unlisted(touch.address);
}

std::optional<Violation> Checker::judge_variable(const Touch& touch) const {
  const uint64_t index = (touch.address - kFirstVariable + kVariableSpacing / 2) / kVariableSpacing;
  const ptx::Variable& variable = scene_.kernel->module->variables()[index];
  const uint64_t start = kFirstVariable + index * kVariableSpacing;
  if (variable.size == 0 || fits(touch.address - start, touch.size, variable.size))
    return std::nullopt;
  return Violation{.start = start, .limit = variable.size, .variable = variable.name};
}

/// `piece` is the mapping or segment that the pointer stems from, if it stems from one. An access
/// may go from there to any other, so it is out of bounds only where it finds no memory at all.
std::optional<Violation> Checker::judge_unmapped(const Touch& touch, const Object* piece) const {
  const bool is_null = touch.address < kLowestPointer;
  if (!scene_.would_fault(touch.address) || (!is_null && scene_.reads_pageable_memory))
    return std::nullopt;
  const bool has_faulted = goal_.kind == Goal::kFault || goal_.kind == Goal::kFootprint;
  if (!piece || !has_faulted || is_null || scene_.was_freed(touch.address))
    return Violation{.kind = Violation::kUnmapped};
  return Violation{.object = &scene_.last_piece_toward(*piece, touch.address)};
}

/// A thread may use the variables and parameters of the current function and of its callers.
std::optional<Violation> Checker::judge_local(const ptx::Warp& warp, const ptx::Instruction& in,
                                              const Touch& touch) const {
  const LocalFrame current{warp.local_base(), &function_holding(*scene_.kernel, in)};
  const auto holds_it = [&](const LocalFrame& frame) {
    const ptx::Slot variables = frame.function->variables;
    return fits(touch.address - frame.base, touch.size, variables.offset + variables.size);
  };
  const bool passes_argument =
      in.names_parameter &&
      fits(touch.address, touch.size, current.base + current.function->local_size);
  if (holds_it(current) || passes_argument) return std::nullopt;
  // It is laid at the nearest variables in front of it.
  Violation violation;
  const auto consider = [&](const LocalFrame& frame) {
    const auto [offset, size] = frame.function->variables;
    const uint32_t start = frame.base + offset;
    if (size == 0 || (violation.limit != 0 && static_cast<int32_t>(touch.address - start) < 0))
      return;
    violation.start = start;
    violation.limit = size;
  };
  for (const LocalFrame& caller : warps_[warp.number()].callers[touch.lane]) {
    if (caller.base >= current.base) break;
    if (holds_it(caller)) return std::nullopt;
    consider(caller);
  }
  consider(current);
  return violation;
}

std::optional<Violation> Checker::judge_global(const Touch& touch, const Object*& object) const {
  const uint64_t variables = scene_.kernel->module->variables().size() * kVariableSpacing;
  if (touch.address - (kFirstVariable - kVariableSpacing / 2) < variables)
    return judge_variable(touch);

  const Object* source = object_of(touch.tag);
  const Object* meant = source && source->is_whole ? source : nullptr;
  const bool is_inside = meant && fits(touch.address - meant->address, touch.size, meant->size);
  if (meant && !is_inside && !has_excuse(touch, *meant)) {
    return Violation{
        .kind = meant->state == Object::kFreed ? Violation::kFreed : Violation::kOutOfBounds,
        .object = meant};
  }
  const Object* there = is_inside ? meant : scene_.live_at(touch.address);
  if (!there) return judge_unmapped(touch, meant ? nullptr : source);
  if (there->state == Object::kFreed) return Violation{.kind = Violation::kFreed, .object = there};
  if (there->state == Object::kOutOfReach)
    return Violation{.kind = Violation::kOutOfReach, .object = there};
  if (fits(touch.address - there->address, touch.size, there->size)) object = there;
  return std::nullopt;
}

bool Checker::check(const ptx::Warp& warp, const ptx::Instruction& in, const Touch& touch,
                    const Object*& object) {
  std::optional<Violation> violation;
  if (touch.space == Space::kGlobal) {
    violation = judge_global(touch, object);
  } else if (touch.space == Space::kLocal) {
    violation = judge_local(warp, in, touch);
  } else if (touch.space == Space::kShared) {
    // The static arrays are padded for dynamic ones. A compiler may widen a load into that padding.
    const uint64_t padded = warp.grid().shared_size;
    const uint64_t limit =
        scene_.launch.dynamic_shared_size == 0 ? scene_.kernel->static_shared_size : padded;
    if (!fits(touch.address, touch.size, touch.writes ? limit : padded))
      violation = Violation{.limit = limit};
  } else {
    const uint64_t limit = warp.grid().arguments.size();
    if (!fits(touch.address, touch.size, limit)) violation = Violation{.limit = limit};
  }
  if (touch.address % touch.size != 0) {
    violation = violation.value_or(Violation{.object = object});
    violation->kind = Violation::kMisaligned;
  }
  if (!violation) return true;
  violation->space = touch.space;
  violation->writes = touch.writes;
  violation->size = touch.size;
  violation->address = touch.address;
  if (origins_)
    violation->origin = Origins::if_single(origins_->of(warp, *touch.pointer, touch.lane));
  report(warp, in, touch.lane, *violation);
  return false;
}

}  // namespace cudaguard::replay
