#include "shim/state/memory/shadow_map.hpp"

#include <gmock/gmock.h>

#include <random>

#include "tests/unit/scratch.hpp"

namespace cudaguard {
namespace {

class ShadowMapTest : public testing::Test {
 protected:
  void add(uint64_t address, uint64_t size, log::BufferKind kind = log::BufferKind::kDevice) {
    map.add({{.address = address, .size = size, .allocated = ++sequence, .kind = kind}});
  }
  std::vector<ShadowMap::Buffer> free(uint64_t address) {
    return map.free(address, 1, [](const ShadowMap::Buffer&) { return true; }, {++sequence});
  }

  ScratchLog log;
  ShadowMap map{log.writer};
  log::Sequence sequence = 0;
};

TEST_F(ShadowMapTest, AgreesWithAByteByByteModelAndSoDoesTheLog) {
  std::mt19937 random(1);
  std::vector<uint64_t> owner(2100);
  const auto forget = [&](uint64_t start) {
    std::replace(owner.begin(), owner.end(), start, uint64_t{0});
  };
  for (int step = 0; step < 3000; ++step) {
    const uint64_t address = 1 + random() % 2000;
    const ShadowMap::Ref cached = map.live_at(address);
    ASSERT_EQ(cached ? cached->record.address : 0, owner[address]);
    if (random() % 2 == 0) {
      const uint64_t size = 1 + random() % 40;
      for (uint64_t byte = address; byte < address + size; ++byte) forget(owner[byte]);
      std::fill_n(&owner[address], size, address);
      add(address, size);
    } else if (const uint64_t start = owner[address]; start != 0) {
      ASSERT_EQ(free(start).size(), 1);
      forget(start);
    }
  }
  std::vector<uint64_t> logged(owner.size());
  for (const log::BufferRecord& buffer : log.read().buffers) {
    if (buffer.freed == 0) std::fill_n(&logged[buffer.address], buffer.size, buffer.address);
  }
  EXPECT_EQ(logged, owner);
  for (uint64_t byte = 0; byte < owner.size(); ++byte) {
    const ShadowMap::Ref buffer = map.live_at(byte);
    ASSERT_EQ(buffer ? buffer->record.address : 0, owner[byte]);
  }
}

TEST_F(ShadowMapTest, ARefusedFreeLeavesNoTrace) {
  add(100, 10);
  map.restore(free(100));
  EXPECT_TRUE(map.live_at(109));
  EXPECT_FALSE(map.freed_at(100));
  EXPECT_EQ(log.read().buffers.size(), 1);
}

TEST_F(ShadowMapTest, AHandleThatWasOpenedTwiceIsClosedTwice) {
  add(100, 10, log::BufferKind::kImported);
  add(100, 10, log::BufferKind::kImported);
  free(100);
  EXPECT_TRUE(map.live_at(100));
  free(100);
  EXPECT_FALSE(map.live_at(100));
}

TEST_F(ShadowMapTest, OnlyTheOldestFreedBuffersAreForgotten) {
  add(1, 1);
  for (uint64_t address = 10; address <= 10 + ShadowMap::kFreedBuffersKept; ++address) {
    add(address, 1);
    free(address);
  }
  EXPECT_TRUE(map.live_at(1));
  EXPECT_FALSE(map.freed_at(10));
  EXPECT_TRUE(map.freed_at(11));
  EXPECT_EQ(log.read().buffers.size(), 1 + ShadowMap::kFreedBuffersKept);
}

}  // namespace
}  // namespace cudaguard
