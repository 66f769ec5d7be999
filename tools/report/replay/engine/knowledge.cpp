#include "tools/report/replay/engine/knowledge.hpp"

#include <algorithm>

namespace cudaguard::replay {

void GlobalKnowledge::reset() {
  if (!lines_.empty()) lines_.clear();
  spoilt_.clear();
}

// An access is aligned, so it lies within one line.
std::optional<uint64_t> GlobalKnowledge::load(const Object& object, uint64_t address, uint32_t size,
                                              bool is_constant) const {
  const uint64_t offset = address - object.address;
  const auto covers_it = [&](const Object* spoilt) {
    return spoilt == &object || (!spoilt && !is_constant);
  };
  const std::optional<uint64_t> original = object.bytes.read(offset, size);
  if (!original || std::any_of(spoilt_.begin(), spoilt_.end(), covers_it)) return std::nullopt;
  const auto line = lines_.find(address / kLineSize);
  if (line == lines_.end()) return original;
  uint64_t value = 0;
  for (uint32_t i = size; i-- > 0;) {
    const int16_t written = line->second[address % kLineSize + i];
    if (written == kUnknown) return std::nullopt;
    value = value << 8 | static_cast<uint8_t>(written == kOriginal ? *original >> 8 * i : written);
  }
  return value;
}

void GlobalKnowledge::store(const Object& object, uint64_t address, uint32_t size,
                            std::optional<uint64_t> value) {
  if (!object.bytes.has_any(address - object.address, size)) return;
  const auto [line, added] = lines_.try_emplace(address / kLineSize);
  if (added) line->second.fill(kOriginal);
  for (uint32_t i = 0; i < size; ++i) {
    line->second[address % kLineSize + i] =
        value ? static_cast<int16_t>(*value >> 8 * i & 0xff) : kUnknown;
  }
}

void GlobalKnowledge::spoil(const Object* object) {
  if (std::find(spoilt_.begin(), spoilt_.end(), object) == spoilt_.end()) spoilt_.push_back(object);
}

bool GlobalKnowledge::is_original(uint64_t address) const {
  const auto line = lines_.find(address / kLineSize);
  return line == lines_.end() || line->second[address % kLineSize] == kOriginal;
}

}  // namespace cudaguard::replay
