#include "tools/report/replay/scene.hpp"

#include <algorithm>

#include "common/device_layout.hpp"

namespace cudaguard::replay {

Layer::Layer(std::vector<Object> objects) : objects_(std::move(objects)) {
  std::sort(objects_.begin(), objects_.end(),
            [](const Object& a, const Object& b) { return a.address < b.address; });
}

const Object* Layer::at_or_below(uint64_t address) const {
  const auto above =
      std::upper_bound(objects_.begin(), objects_.end(), address,
                       [](uint64_t at, const Object& one) { return at < one.address; });
  return above == objects_.begin() ? nullptr : &*std::prev(above);
}

const Object* Layer::at(uint64_t address) const {
  const Object* object = at_or_below(address);
  return object && address - object->address < object->size ? object : nullptr;
}

uint64_t MemoryLayout::add_variable(std::string_view name, uint64_t size) {
  const uint64_t address =
      kVariablesStart + variables.size() * kVariableSpacing + kVariableSpacing / 2;
  variables.push_back({name, address, size});
  return address;
}

const Object* Scene::live_at(uint64_t address) const {
  const Object* tensor = tensors.at(address);
  return tensor ? tensor : buffers.at(address);
}

const Object* Scene::owner_of(uint64_t pointer) const {
  if (const Object* live = live_at(pointer)) return live;
  const auto stale = std::find_if(freed.begin(), freed.end(), [&](const Object& one) {
    return pointer - one.address < one.size;
  });
  return stale != freed.end() ? &*stale : live_at(pointer - 1);
}

bool Scene::would_fault(uint64_t address) const {
  const uint64_t page = address / kDevicePage * kDevicePage;
  const Object* last = buffers.at_or_below(page + kDevicePage - 1);
  return !last || last->end() <= page || last->state == Object::kOutOfReach;
}

const Object& Scene::last_piece_toward(const Object& piece, uint64_t address) const {
  const Object* last = &piece;
  while (true) {
    const Object* next = buffers.at(address < piece.address ? last->address - 1 : last->end());
    if (!next || next == last || next->is_whole || next->state != Object::kLive) return *last;
    last = next;
  }
}

bool Scene::was_freed(uint64_t address) const {
  return std::any_of(freed.begin(), freed.end(),
                     [&](const Object& one) { return address - one.address < one.size; });
}

}  // namespace cudaguard::replay
