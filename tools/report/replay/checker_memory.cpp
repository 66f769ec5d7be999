// What loads and stores do to what is known.
#include <cstring>

#include "tools/report/replay/checker.hpp"

namespace cudaguard::replay {
namespace {

using ptx::for_each_lane;
using ptx::Space;

size_t elements_of(const ptx::Instruction& in) {
  if (in.role == Role::kLoad) return in.destination_count;
  return in.role == Role::kStore ? in.operand_count - 1 : 1;
}

std::pair<Space, uint64_t> resolve(Space space, uint64_t address) {
  if (space == Space::kConstant) return {Space::kGlobal, address};
  if (space != Space::kGeneric) return {space, address};
  space = ptx::space_of_generic(address);
  return {space, address - ptx::window_of(space)};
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

/// The common case: all lanes stay inside one live buffer whose contents are unknown.
bool Checker::is_plainly_fine(const ptx::Warp& warp, const ptx::Instruction& in, Mask lanes,
                              uint32_t size) const {
  const Tags* tags = warps_[warp.number()].registers.tags(warp, in.source(0));
  const Tag tag = tags ? (*tags)[std::countr_zero(lanes)] : 0;
  if (tag == 0 || tag == kMixed || in.space > Space::kGlobal) return false;
  const Tagged& object = tagged_[(tag - 1) / 2];
  if (object.size < size) return false;
  const ptx::Row& addresses = warp.read(in.source(0));
  Mask wrong = 0;
  for (int lane = 0; lane < ptx::kWarpSize; ++lane) {
    const uint64_t address = addresses[lane] + in.offset;
    const bool is_wrong = (address - object.start > object.size - size) |
                          ((address & (size - 1)) != 0) | ((*tags)[lane] != tag);
    wrong |= Mask{is_wrong} << lane;
  }
  return (wrong & lanes) == 0;
}

/// At a fixed place, so it is the same for all lanes.
void Checker::load_argument(ptx::Warp& warp, const ptx::Instruction& in, Mask lanes) {
  const std::string& arguments = scene_.launch.arguments;
  const uint32_t width = in.type.bytes();
  for (size_t i = 0; i < in.destination_count; ++i) {
    const uint64_t offset = warp.address(in, 0) + i * width;
    const bool is_known = offset < arguments.size() && arguments.size() - offset >= width;
    Tags tags;
    tags.fill(is_known && may_be_pointer(in) ? tag_of(value_at(&arguments[offset], width)) : 0);
    state(warp).registers.set(warp, in.operands[i].row, lanes, is_known ? 0 : lanes,
                              tags[0] != 0 ? &tags : nullptr);
    if (origins_)
      for_each_lane(lanes, [&](int lane) { origins_->of(warp, in.operands[i], lane) = {}; });
  }
}

ptx::Observer::Verdict Checker::access(ptx::Warp& warp, const ptx::Instruction& in, Mask lanes) {
  const Role role = in.role;
  const ptx::Operand& pointer = in.source(0);
  if (role == Role::kAsyncCopy) return copy_async(warp, in, lanes);
  if (role == Role::kLoad && in.space == Space::kParameter &&
      pointer.bank == ptx::Bank::kConstant) {
    load_argument(warp, in, lanes);
    return {};
  }
  Registers& registers = state(warp).registers;
  const auto size = static_cast<uint32_t>(elements_of(in) * in.type.bytes());
  const Mask unsure = registers.unknown(warp, pointer) & lanes;
  const bool is_plain = unsure == 0 && is_plainly_fine(warp, in, lanes, size);
  // The pointer's register may be a destination too.
  const Tags* own_tags = is_plain ? nullptr : registers.tags(warp, pointer);
  const Tags tags = own_tags ? *own_tags : Tags{};
  for (size_t i = 0; i < in.destination_count; ++i)
    registers.set(warp, in.operands[i].row, lanes, lanes);
  if (is_plain) return {.skipped = lanes};

  if (unsure != 0) gaps.unknown_data = true;
  if (role != Role::kLoad)
    for_each_lane(unsure, [&](int lane) { write_somewhere(warp, in.space, tags[lane], lane); });
  Mask executed = 0;
  for_each_lane(lanes & ~unsure, [&](int lane) {
    const auto [space, address] = resolve(in.space, warp.address(in, lane));
    executed |= Mask{touch(warp, in,
                           {lane, space, address, size, role != Role::kLoad, tags[lane], &pointer})}
                << lane;
  });
  return {.skipped = lanes & ~executed};
}

void Checker::write_somewhere(const ptx::Warp& warp, Space space, Tag tag, int lane) {
  const Object* object = object_of(tag);
  if (object && !object->is_whole) object = nullptr;
  const bool anywhere = space == Space::kGeneric && !object;
  if (space <= Space::kGlobal) global_.spoil(object);
  if (space == Space::kShared || anywhere) shared_is_spoilt_ = true;
  if (space == Space::kLocal || anywhere) state(warp).local[lane].forget();
}

bool Checker::touch(ptx::Warp& warp, const ptx::Instruction& in, const Touch& touch) {
  const Object* object = nullptr;
  if (!check(warp, in, touch, object)) {
    // On hardware a stray write has changed whatever lies there.
    const Object* victim =
        touch.writes && touch.space == Space::kGlobal ? scene_.live_at(touch.address) : nullptr;
    if (victim) global_.spoil(victim);
    return false;
  }
  if (touch.space == Space::kGlobal) {
    if (object && !object->bytes.empty()) touch_global(warp, in, touch, object);
    return false;
  }
  touch_on_chip(warp, in, touch);
  return true;
}

void Checker::loaded(ptx::Warp& warp, const ptx::Operand& destination, int lane,
                     std::optional<uint64_t> value, Origins::Source source) {
  if (!value) return;
  Tags tags;
  tags[lane] = destination.bits == 64 ? tag_of(*value) : 0;
  state(warp).registers.set(warp, destination.row, Mask{1} << lane, 0,
                            tags[lane] != 0 ? &tags : nullptr);
  // A good pointer is never what makes an address bad.
  if (!origins_) return;
  const Object* object = object_of(tags[lane]);
  const bool is_good = tags[lane] != 0 && (!object || object->state == Object::kLive);
  origins_->of(warp, destination, lane) = is_good ? Origins::Source{} : source;
}

void Checker::touch_global(ptx::Warp& warp, const ptx::Instruction& in, const Touch& touch,
                           const Object* object) {
  const uint32_t width = in.type.bytes();
  for (size_t i = 0; i < elements_of(in); ++i) {
    const uint64_t address = touch.address + i * width;
    if (touch.writes) {
      // Other blocks take part in an atomic, in an order that is not known.
      const ptx::Operand& source = in.source(1 + i);
      const bool is_known = in.role == Role::kStore &&
                            (state(warp).registers.unknown(warp, source) >> touch.lane & 1) == 0;
      global_.store(*object, address, width,
                    is_known ? std::optional(warp.read(source)[touch.lane]) : std::nullopt);
    } else if (!in.polls) {
      const std::optional<uint64_t> value = global_.load(*object, address, width, in.is_invariant);
      warp.write(in.operands[i])[touch.lane] = widened(in, value.value_or(0));
      const bool is_original = origins_ && global_.is_original(address);
      loaded(warp, in.operands[i], touch.lane, value,
             {address, is_original ? width : 0, in.type.is_float()});
    }
  }
}

void Checker::touch_on_chip(ptx::Warp& warp, const ptx::Instruction& in, const Touch& touch) {
  WarpState& own = state(warp);
  KnownBytes& known = touch.space == Space::kShared ? shared_ : own.local[touch.lane];
  const uint32_t width = in.type.bytes();
  const auto is_known = [&](const ptx::Operand& operand) {
    return (own.registers.unknown(warp, operand) >> touch.lane & 1) == 0;
  };
  for (size_t i = 0; i < elements_of(in); ++i) {
    const uint64_t address = touch.address + i * width;
    Origins::Source none;
    Origins::Source& source =
        origins_ ? origins_->in_memory(warp, touch.space, address, touch.lane) : none;
    if (in.role == Role::kStore) {
      known.set(address, width, is_known(in.source(1 + i)));
      if (origins_) source = origins_->of(warp, in.source(1 + i), touch.lane);
      continue;
    }
    const bool has_value =
        touch.space == Space::kParameter
            ? address + width <= scene_.launch.arguments.size()
            : known.has(address, width) && !(touch.space == Space::kShared && shared_is_spoilt_);
    if (in.role == Role::kAtomic) {
      // The lanes after this one see what it leaves.
      known.set(address, width,
                has_value && is_known(in.source(1)) && is_known(in.operands[in.operand_count - 1]));
      if (in.destination_count > 0 && has_value) loaded(warp, in.operands[0], touch.lane, 0, {});
    } else if (has_value) {
      const uint64_t value =
          value_at(warp.locate({touch.lane, touch.space, address, width}), width);
      loaded(warp, in.operands[i], touch.lane, value,
             touch.space == Space::kParameter ? none : source);
    }
  }
}

/// Both ends are checked, and what arrives counts as unknown.
ptx::Observer::Verdict Checker::copy_async(ptx::Warp& warp, const ptx::Instruction& in,
                                           Mask lanes) {
  const Registers& registers = state(warp).registers;
  const Mask unsure_target = registers.unknown(warp, in.source(0)) & lanes;
  const Mask unsure_source =
      (registers.unknown(warp, in.source(1)) | registers.unknown(warp, in.source(3))) & lanes;
  const Tags* tags = registers.tags(warp, in.source(1));
  if (unsure_target != 0) shared_is_spoilt_ = true;
  if ((unsure_target | unsure_source) != 0) gaps.unknown_data = true;
  const Object* ignored = nullptr;
  for_each_lane(lanes & ~unsure_target, [&](int lane) {
    const Touch target{lane, Space::kShared, warp.address(in, lane), in.mode, true,
                       0,    &in.source(0)};
    if (check(warp, in, target, ignored)) shared_.set(target.address, target.size, false);
  });
  for_each_lane(lanes & ~unsure_source, [&](int lane) {
    const uint32_t count = std::min<uint32_t>(warp.read(in.source(3))[lane], in.mode);
    const uint64_t address = warp.read(in.source(1))[lane] + warp.read(in.source(2))[lane];
    if (count == 0) return;
    check(warp, in,
          {lane, Space::kGlobal, address, std::bit_floor(count), false,
           tags ? (*tags)[lane] : Tag{0}, &in.source(1)},
          ignored);
  });
  return {.skipped = lanes};
}

}  // namespace cudaguard::replay
