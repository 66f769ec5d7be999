#include "shim/state/memory/quarantine.hpp"

namespace cudaguard {

void Quarantine::add(const Buffer& buffer) {
  const std::lock_guard lock(mutex_);
  buffers_.emplace(buffer.record.address, std::make_shared<Buffer>(buffer));
  by_age_.emplace(buffer.record.freed, buffer.record.address);
  bytes_ += buffer.padded_size();
}

ShadowMap::Ref Quarantine::at(uint64_t address) const {
  if (bytes_ == 0) return nullptr;
  const std::lock_guard lock(mutex_);
  const auto above = buffers_.upper_bound(address);
  if (above == buffers_.begin()) return nullptr;
  const auto& [start, buffer] = *std::prev(above);
  return address - start < buffer->padded_size() ? buffer : nullptr;
}

Quarantine::Map::iterator Quarantine::remove(Map::iterator buffer) {
  buffer->second->zone->is_gone = true;
  bytes_ -= buffer->second->padded_size();
  by_age_.erase(buffer->second->record.freed);
  return buffers_.erase(buffer);
}

std::optional<Quarantine::Buffer> Quarantine::take_oldest(uint64_t budget) {
  const std::lock_guard lock(mutex_);
  if (bytes_ <= budget) return std::nullopt;
  const auto oldest = buffers_.find(by_age_.begin()->second);
  Buffer buffer = *oldest->second;
  remove(oldest);
  return buffer;
}

std::vector<Quarantine::Buffer> Quarantine::take(uint64_t address, uint64_t size) {
  const std::lock_guard lock(mutex_);
  auto next = buffers_.upper_bound(address);
  if (next != buffers_.begin() &&
      address - std::prev(next)->first < std::prev(next)->second->padded_size())
    --next;
  std::vector<Buffer> taken;
  while (next != buffers_.end() && (next->first <= address || next->first - address < size)) {
    taken.push_back(*next->second);
    next = remove(next);
  }
  return taken;
}

void Quarantine::forget_context(const void* context) {
  const std::lock_guard lock(mutex_);
  for (auto next = buffers_.begin(); next != buffers_.end();) {
    next = next->second->context == context ? remove(next) : std::next(next);
  }
}

}  // namespace cudaguard
