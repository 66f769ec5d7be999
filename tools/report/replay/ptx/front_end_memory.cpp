// Turns loads and stores into the engine's accesses, and keeps track of what they make known.
#include <algorithm>
#include <cstring>

#include "tools/report/replay/ptx/front_end.hpp"

namespace cudaguard::replay {
namespace {

using Verdict = ptx::Observer::Verdict;

size_t elements_of(const ptx::Instruction& in) {
  if (in.role == Role::kLoad) return in.destination_count;
  return in.role == Role::kStore ? in.operand_count - 1 : 1;
}

Access::Kind kind_of(const ptx::Instruction& in) {
  if (in.role == Role::kLoad) return Access::kRead;
  return in.role == Role::kStore ? Access::kWrite : Access::kAtomic;
}

/// Empty for the generic space.
std::optional<Space> for_engine(ptx::Space space) {
  switch (space) {
    case ptx::Space::kGeneric: return std::nullopt;
    case ptx::Space::kShared: return Space::kShared;
    case ptx::Space::kLocal: return Space::kLocal;
    case ptx::Space::kParameter: return Space::kParameter;
    default: return Space::kGlobal;
  }
}

ptx::Space for_executor(Space space) {
  if (space == Space::kShared) return ptx::Space::kShared;
  return space == Space::kLocal ? ptx::Space::kLocal : ptx::Space::kParameter;
}

PerLane<uint64_t> addresses_of(const ptx::Warp& warp, const ptx::Instruction& in) {
  PerLane<uint64_t> addresses;
  for (int lane = 0; lane < kWarpSize; ++lane) addresses[lane] = warp.address(in, lane);
  return addresses;
}

/// Calls `visit(lanes, space)`. Generic addresses first become addresses of the space they lie in.
template <class Visit>
void for_each_space(ptx::Space space, Mask lanes, PerLane<uint64_t>& addresses, Visit visit) {
  if (lanes == 0) return;
  if (space != ptx::Space::kGeneric) return visit(lanes, *for_engine(space));
  uint64_t all_bits = 0;
  for (const uint64_t address : addresses) all_bits |= address;
  if (all_bits < ptx::kSharedWindow) return visit(lanes, Space::kGlobal);
  for_each_run(
      lanes, [&](int lane) { return ptx::space_of_generic(addresses[lane]); },
      [&](Mask run, ptx::Space found) {
        for_each_lane(run, [&](int lane) { addresses[lane] -= ptx::window_of(found); });
        visit(run, *for_engine(found));
      });
}

uint64_t widened(const ptx::Instruction& in, uint64_t value) {
  const uint32_t spare = 64 - 8 * in.type.bytes();
  return in.type.kind == ptx::Type::kSigned ? static_cast<int64_t>(value << spare) >> spare : value;
}

uint64_t value_at(const void* bytes, uint32_t size) {
  uint64_t value = 0;
  std::memcpy(&value, bytes, size);
  return value;
}

bool may_be_pointer(const ptx::Instruction& in) {
  return in.type.bits == 64 && !in.type.is_float();
}

}  // namespace

Verdict PtxFrontEnd::access(ptx::Warp& warp, const ptx::Instruction& in, Mask lanes) {
  if (in.role == Role::kAsyncCopy) return copy_async(warp, in, lanes);
  const ptx::Operand& pointer = in.source(0);
  if (in.role == Role::kLoad && in.space == ptx::Space::kParameter &&
      pointer.bank == ptx::Bank::kConstant) {
    load_argument(warp, in, lanes);
    return {};
  }
  // These are copies, because the pointer's register may be a destination too.
  Registers& registers = registers_of(warp);
  const Mask unsure = registers.unknown(warp, pointer) & lanes;
  const Tags tags = registers.tags_or_none(warp, pointer);
  PerLane<uint64_t> addresses = addresses_of(warp, in);
  for (size_t i = 0; i < in.destination_count; ++i)
    registers.set(warp, in.operands[i].row, lanes, lanes);

  if (unsure != 0) {
    engine_.access_unknown_address(step_of(warp, in, unsure), kind_of(in), for_engine(in.space),
                                   tags);
    stop_at_goal(warp);
  }
  Mask executed = 0;
  for_each_space(in.space, lanes & ~unsure, addresses, [&](Mask run, Space space) {
    executed |= carry_out(warp, in,
                          {.step = step_of(warp, in, run),
                           .kind = kind_of(in),
                           .space = space,
                           .size = static_cast<uint32_t>(elements_of(in) * in.type.bytes()),
                           .addresses = addresses,
                           .tags = tags,
                           .lineages = lineages_of(warp, pointer)});
  });
  return {.skipped = lanes & ~executed};
}

Mask PtxFrontEnd::carry_out(ptx::Warp& warp, const ptx::Instruction& in, Access access) {
  if (access.space == Space::kLocal) {
    access.frame = frame_of(warp, function_holding(kernel_, in));
    access.passes_argument = in.names_parameter;
  }
  const Mask allowed = engine_.access(access);
  stop_at_goal(warp);
  if (access.space != Space::kGlobal) {
    for_each_lane(allowed, [&](int lane) {
      const OnChip place{access.space, access.step.thread(lane), access.addresses[lane]};
      if (access.kind == Access::kRead) return load_on_chip(warp, in, lane, place);
      if (access.kind == Access::kWrite) return store_on_chip(warp, in, lane, place);
      update_on_chip(warp, in, lane, place);
    });
    return allowed;
  }
  // Nothing is known of a buffer that has no snapshot, so nothing changes.
  if (access.enclosing && access.enclosing->bytes.empty()) return 0;
  for_each_lane(allowed, [&](int lane) {
    const Object* object = access.holder(lane);
    if (!object || object->bytes.empty()) return;
    if (access.writes()) return store_global(warp, in, lane, *object, access.addresses[lane]);
    // What a thread polls for comes from another block.
    if (!in.polls) load_global(warp, in, lane, *object, access.addresses[lane]);
  });
  return 0;
}

/// At a fixed place, so it is the same for all lanes.
void PtxFrontEnd::load_argument(const ptx::Warp& warp, const ptx::Instruction& in, Mask lanes) {
  const std::string& arguments = launch_.arguments;
  const uint32_t width = in.type.bytes();
  for (size_t i = 0; i < in.destination_count; ++i) {
    const uint64_t offset = warp.address(in, 0) + i * width;
    const bool has_value = fits(offset, width, arguments.size());
    Tags tags;
    tags.fill(has_value && may_be_pointer(in)
                  ? engine_.pointers().tag_of(value_at(&arguments[offset], width))
                  : kUntagged);
    registers_of(warp).set(warp, in.operands[i].row, lanes, has_value ? 0 : lanes,
                           tags[0] != kUntagged ? &tags : nullptr);
    if (origins_)
      for_each_lane(lanes, [&](int lane) { origins_->of(warp, in.operands[i])[lane] = {}; });
  }
}

void PtxFrontEnd::loaded(const ptx::Warp& warp, const ptx::Operand& destination, int lane,
                         uint64_t value, const Lineage& lineage) {
  Tags tags;
  tags[lane] = destination.bits == 64 ? engine_.pointers().tag_of(value) : kUntagged;
  const bool is_pointer = tags[lane] != kUntagged;
  registers_of(warp).set(warp, destination.row, Mask{1} << lane, 0, is_pointer ? &tags : nullptr);
  if (!origins_) return;
  // A good pointer is never what makes an address bad.
  const Object* object = engine_.pointers().object_of(tags[lane]);
  const bool is_good = is_pointer && (!object || object->state == Object::kLive);
  origins_->of(warp, destination)[lane] = is_good ? Lineage() : lineage;
}

void PtxFrontEnd::load_global(ptx::Warp& warp, const ptx::Instruction& in, int lane,
                              const Object& object, uint64_t address) {
  const uint32_t width = in.type.bytes();
  for (size_t i = 0; i < in.destination_count; ++i, address += width) {
    const std::optional<uint64_t> value =
        memory_.global.load(object, address, width, in.is_invariant);
    warp.write(in.operands[i])[lane] = widened(in, value.value_or(0));
    if (!value) continue;
    const bool is_original = origins_ && memory_.global.is_original(address);
    loaded(warp, in.operands[i], lane, *value, {{address, width, in.type.is_float()}, is_original});
  }
}

void PtxFrontEnd::store_global(const ptx::Warp& warp, const ptx::Instruction& in, int lane,
                               const Object& object, uint64_t address) {
  const uint32_t width = in.type.bytes();
  for (size_t i = 0; i < elements_of(in); ++i, address += width) {
    // Other blocks take part in an atomic, in an order that is not known.
    const ptx::Operand& source = in.source(1 + i);
    const bool has_value = in.role == Role::kStore && is_known(warp, source, lane);
    memory_.global.store(object, address, width,
                         has_value ? std::optional(warp.read(source)[lane]) : std::nullopt);
  }
}

void PtxFrontEnd::load_on_chip(ptx::Warp& warp, const ptx::Instruction& in, int lane,
                               OnChip place) {
  const uint32_t width = in.type.bytes();
  for (size_t i = 0; i < in.destination_count; ++i, place.address += width) {
    if (!memory_.is_known(place, width)) continue;
    const std::byte* bytes = warp.locate({lane, for_executor(place.space), place.address, width});
    loaded(warp, in.operands[i], lane, value_at(bytes, width),
           origins_ ? memory_.lineage(place) : Lineage());
  }
}

void PtxFrontEnd::store_on_chip(const ptx::Warp& warp, const ptx::Instruction& in, int lane,
                                OnChip place) {
  const uint32_t width = in.type.bytes();
  for (size_t i = 0; i < elements_of(in); ++i, place.address += width) {
    memory_.set_known(place, width, is_known(warp, in.source(1 + i), lane));
    if (origins_) memory_.set_lineage(place, origins_->of(warp, in.source(1 + i))[lane]);
  }
}

/// An atomic. The lanes after this one see what it leaves.
void PtxFrontEnd::update_on_chip(const ptx::Warp& warp, const ptx::Instruction& in, int lane,
                                 OnChip place) {
  const bool had_value = memory_.is_known(place, in.type.bytes());
  memory_.set_known(place, in.type.bytes(),
                    had_value && is_known(warp, in.source(1), lane) &&
                        is_known(warp, in.operands[in.operand_count - 1], lane));
  if (in.destination_count > 0 && had_value) loaded(warp, in.operands[0], lane, 0, {});
}

/// Both ends are checked, and what arrives counts as unknown. The sources are the shared address,
/// the global one, its offset, and how many bytes to read.
Verdict PtxFrontEnd::copy_async(const ptx::Warp& warp, const ptx::Instruction& in, Mask lanes) {
  const Registers& registers = registers_of(warp);
  const uint32_t size = in.mode;
  const Mask unsure_target = registers.unknown(warp, in.source(0)) & lanes;
  const Mask unsure_source =
      (registers.unknown(warp, in.source(1)) | registers.unknown(warp, in.source(3))) & lanes;
  if (unsure_source != 0) engine_.gaps.unknown_data = true;
  if (unsure_target != 0) {
    engine_.access_unknown_address(step_of(warp, in, unsure_target), Access::kWrite, Space::kShared,
                                   kNoTags);
  }
  PerLane<uint64_t> addresses = addresses_of(warp, in);
  if (const Mask sure = lanes & ~unsure_target) {
    Access target{
        step_of(warp, in, sure),        Access::kWrite, Space::kShared, size, addresses, kNoTags,
        lineages_of(warp, in.source(0))};
    for_each_lane(engine_.access(target), [&](int lane) {
      memory_.set_known({.space = Space::kShared, .address = addresses[lane]}, size, false);
    });
  }
  for (int lane = 0; lane < kWarpSize; ++lane)
    addresses[lane] = warp.read(in.source(1))[lane] + warp.read(in.source(2))[lane];
  const auto bytes_to_read = [&](int lane) {
    return std::bit_floor(std::min<uint32_t>(warp.read(in.source(3))[lane], size));
  };
  for_each_run(lanes & ~unsure_source, bytes_to_read, [&](Mask run, uint32_t count) {
    Access source{step_of(warp, in, run),
                  Access::kRead,
                  Space::kGlobal,
                  count,
                  addresses,
                  registers.tags_or_none(warp, in.source(1)),
                  lineages_of(warp, in.source(1))};
    if (count != 0) engine_.access(source);
  });
  stop_at_goal(warp);
  return {.skipped = lanes};
}

}  // namespace cudaguard::replay
