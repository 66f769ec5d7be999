// The simulated device has no green contexts, so these run on a fake driver.
#include <gmock/gmock.h>

#include "shim/guard/memory_guard.hpp"
#include "tests/unit/scratch.hpp"

namespace cudaguard {
namespace {

constexpr Allocation kAllocation{.address = 0x7000'0000'0000, .size = 64};

std::vector<CUcontext> pushed;

/// Its one device has had a fault.
Driver dead_driver() {
  Driver driver;
  driver.current_device.function = [](CUdevice* device) {
    *device = 0;
    return CUDA_SUCCESS;
  };
  driver.push_context.function = [](CUcontext context) {
    pushed.push_back(context);
    return context ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  };
  driver.query_stream.function = [](CUstream) { return CUDA_ERROR_ILLEGAL_ADDRESS; };
  return driver;
}

class GreenContext : public testing::Test {
 protected:
  GreenContext() {
    pushed.clear();
    contexts.add_green(&objects[2], green);
  }
  ~GreenContext() override { services.recorder.writer().file().remove(); }

  std::array<int, 4> objects{};
  CUcontext primary = reinterpret_cast<CUcontext>(&objects[0]);
  CUcontext green = reinterpret_cast<CUcontext>(&objects[1]);
  CUcontext peer = reinterpret_cast<CUcontext>(&objects[3]);
  Services services{Options{}, dead_driver(), scratch_path(), 1};
  Contexts& contexts = services.contexts;
  StreamProbe& probe = services.probe;
};

// Only one thread at a time may have a green context current, and that is the program's.
TEST_F(GreenContext, ItsFaultIsAskedOfThePrimaryContext) {
  contexts.set_primary(0, primary);
  EXPECT_EQ(probe.ask_from_outside(*contexts.of(green), StreamKey::of(CU_STREAM_LEGACY)),
            CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_FALSE(probe.is_healthy(*contexts.of(green)));
  EXPECT_THAT(pushed, testing::ElementsAre(primary));
}

TEST_F(GreenContext, IsNotPushedEvenIfThePrimaryContextWasNotSeen) {
  EXPECT_EQ(probe.ask_from_outside(*contexts.of(green), StreamKey::of(CU_STREAM_LEGACY)),
            CUDA_ERROR_INVALID_CONTEXT);
  EXPECT_THAT(pushed, testing::Not(testing::Contains(green)));
}

TEST_F(GreenContext, ItsHandleMayServeAnOrdinaryContextAfterwards) {
  EXPECT_TRUE(contexts.of(green)->is_green());
  EXPECT_EQ(contexts.remove_green(&objects[2]), green);
  contexts.remove(green);
  EXPECT_FALSE(contexts.of(green)->is_green());
}

TEST_F(GreenContext, SharesThePeersOfThePrimaryContext) {
  contexts.set_primary(0, primary);
  contexts.of(green);
  EXPECT_FALSE(contexts.has_peer_access(green, peer));
  contexts.set_peer_access(primary, peer, true);
  EXPECT_TRUE(contexts.has_peer_access(green, peer));
  EXPECT_FALSE(contexts.has_peer_access(peer, green));
  contexts.set_peer_access(green, peer, false);
  EXPECT_FALSE(contexts.has_peer_access(primary, peer));
  contexts.set_peer_access(peer, green, true);
  EXPECT_TRUE(contexts.has_peer_access(peer, primary));
}

TEST_F(GreenContext, ItsBuffersEndWithThePrimaryContext) {
  contexts.set_primary(0, primary);
  MemoryGuard memory(services);
  memory.guard_allocation({"cuMemAlloc_v2", green}, kAllocation)(CUDA_SUCCESS);
  memory.context_ends(green);
  EXPECT_TRUE(services.memory.buffers.live_at(kAllocation.address));
  memory.context_ends(primary);
  EXPECT_FALSE(services.memory.buffers.live_at(kAllocation.address));
}

TEST_F(GreenContext, ItsBuffersOutliveItEvenIfThePrimaryContextWasNotSeen) {
  MemoryGuard memory(services);
  memory.guard_allocation({"cuMemAlloc_v2", green}, kAllocation)(CUDA_SUCCESS);
  memory.context_ends(green);
  EXPECT_TRUE(services.memory.buffers.live_at(kAllocation.address));
}

}  // namespace
}  // namespace cudaguard
