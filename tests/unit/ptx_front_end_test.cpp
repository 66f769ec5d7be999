// The events that the replay's PTX front end makes of a kernel. The scenarios have its verdicts.
#include <gmock/gmock.h>

#include <sstream>

#include "tools/report/replay/checkers/checkers.hpp"
#include "tools/report/replay/engine/engine.hpp"
#include "tools/report/replay/ptx/ptx_code.hpp"

namespace cudaguard::replay {
namespace {

using testing::ElementsAre;

std::vector<std::string> events;

/// Writes each event as its name, its lanes and its numbers, in hexadecimal.
class Transcriber : public Checker {
 public:
  Mask on_access(const Access& access) override {
    constexpr std::array kSpaces = {"global", "shared", "local", "parameter"};
    note(
        std::string(access.writes() ? "write " : "read ") + kSpaces[static_cast<int>(access.space)],
        access.step, {access.addresses[std::countr_zero(access.step.lanes)], access.size});
    return 0;
  }
  void on_unseen_writes(const UnseenWrites& writes) override {
    note(
        std::string("unseen") + (writes.global ? " global" : "") + (writes.shared ? " shared" : ""),
        writes.step, {});
  }
  void on_barrier(const Barrier& barrier) override {
    if (barrier.scope == Barrier::kWarp) return note("syncwarp", barrier.step, {barrier.members});
    note(barrier.waits ? "sync" : "arrive", barrier.step, {barrier.number, barrier.threads});
  }
  void on_trap(const Step& step) override { note("trap", step, {}); }

 private:
  static void note(const std::string& name, const Step& step,
                   std::initializer_list<uint64_t> numbers) {
    std::ostringstream text;
    text << name << std::hex << ' ' << step.lanes;
    for (const uint64_t number : numbers) text << ' ' << number;
    events.push_back(text.str());
  }
};

std::unique_ptr<Checker> make_transcriber(const CheckerContext& /*context*/) {
  return std::make_unique<Transcriber>();
}

/// Runs four threads. %p holds in the first two, and a buffer without a snapshot lies at 0x10000.
Gaps replay_body(const std::string& body) {
  const ptx::Module module(R"(.version 8.0 .target sm_80 .address_size 64
    .entry k() { .reg .b32 %r, %t; .reg .b64 %a; .reg .pred %p; .shared .align 16 .b8 box[32];
    mov.u32 %t, %tid.x; setp.lt.u32 %p, %t, 2;)" +
                           body + "}");
  const std::unique_ptr<Code> code = decode_for_replay(module, *module.function("k"));
  const Scene scene{.code = code.get(),
                    .layout = code->layout(),
                    .launch = {.block = {4}},
                    .buffers = Layer({{0x10000, 64}})};
  events.clear();
  Engine engine(scene, {}, std::array{&make_bounds_checker, &make_transcriber});
  EXPECT_TRUE(engine.run_block(0).violations.empty());
  return engine.gaps;
}

TEST(PtxFrontEnd, EmitsEachKindOfBarrier) {
  replay_body("bar.sync 2; bar.arrive 3, 64; selp.b32 %r, 3, 12, %p; bar.warp.sync %r;");
  EXPECT_THAT(events, ElementsAre("sync f 2 0", "arrive f 3 40", "syncwarp 3 3", "syncwarp c c"));
}

TEST(PtxFrontEnd, SplitsAGenericAccessByItsSpaces) {
  replay_body("cvta.shared.u64 %a, box; selp.b64 %a, %a, 0x10000, %p; st.v2.u32 [%a+8], {%t, %t};");
  EXPECT_THAT(events, ElementsAre("write shared 3 8 8", "write global c 10008 8"));
}

TEST(PtxFrontEnd, EmitsBothEndsOfAnAsynchronousCopy) {
  replay_body(
      "mov.u64 %a, 0x10000; selp.b32 %r, 16, 0, %p; cp.async.cg.shared.global [box], [%a+16], 16, "
      "%r;");
  EXPECT_THAT(events, ElementsAre("write shared f 0 10", "read global 3 10010 10"));
}

TEST(PtxFrontEnd, TellsWhatSkippedCodeAndLostLanesMayHaveWritten) {
  const Gaps gaps = replay_body(R"(@%p trap; ld.global.u32 %r, [0x10000]; setp.eq.u32 %p, %r, 0;
    @%p bra END; st.shared.u32 [box], 1; END:)");
  EXPECT_THAT(events, ElementsAre("trap 3", "unseen global shared 3", "read global c 10000 4",
                                  "unseen shared c"));
  EXPECT_TRUE(gaps.unknown_data);
}

TEST(PtxFrontEnd, NamesAnInstructionThatItCannotFollow) {
  EXPECT_EQ(replay_body("ld.strange.u32 %r, [box];").obstacle,
            "it has the instruction ld.strange.u32: not implemented");
}

TEST(PtxFrontEnd, GoesOnWithUnknownResultsWhereTheExecutorCannotCompute) {
  for (const std::string instruction :
       {"cvt.rn.satfinite.e4m3x2.f32 %r, 1.0, 2.0", "mov.u32 %r, %cluster_ctarank",
        "ld.shared.b128 %r, [box]", "mapa.shared::cluster.u32 %r, %t, 1",
        "mma.sp.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%t,%r}, {0,0}, {0,0}, {0,0}, 0, 0",
        "wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {%t,%r}, %a, %a, 1, 1, 1, 0, 0",
        "tcgen05.ld.sync.aligned.32x32b.x2.b32 {%t,%r}, [%t]"}) {
    const Gaps gaps = replay_body("mov.u32 %r, 4096;" + instruction +
                                  "; ld.shared.u32 %r, [%r]; st.shared.u32 [box], 1;");
    EXPECT_THAT(events, ElementsAre("write shared f 0 4")) << instruction;
    EXPECT_TRUE(gaps.unknown_data && gaps.obstacle.empty()) << instruction;
  }
}

TEST(PtxFrontEnd, FencesAndHintsLeaveNoGap) {
  EXPECT_TRUE(replay_body(R"(setmaxnreg.inc.sync.aligned.u32 232; wgmma.wait_group.sync.aligned 0;
    fence.proxy.tensormap::generic.acquire.gpu [%a], 128; cp.async.bulk.wait_group.read 0;
    cp.async.bulk.prefetch.tensor.1d.L2.global [%a, {%t}]; tcgen05.wait::ld.sync.aligned;)")
                  .are_none());
  EXPECT_THAT(events, ElementsAre());
}

TEST(PtxFrontEnd, ChecksTheRowsOfAMatrixWhoseElementsTheExecutorLacks) {
  replay_body("ldmatrix.sync.aligned.m16n16.x1.trans.shared.b8 {%r, %t}, [box+16];");
  EXPECT_THAT(events, ElementsAre("read shared f 10 10"));
}

TEST(PtxFrontEnd, ATensorStoreMayWriteAnyBuffer) {
  EXPECT_TRUE(
      replay_body("@%p cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%a, {%t}], [box];")
          .unknown_data);
  EXPECT_THAT(events, ElementsAre("read shared 1 0 10", "unseen global 1", "read shared 2 0 10",
                                  "unseen global 2"));
}

TEST(PtxFrontEnd, StopsWaitingAtBarriersOnceAnArrivalMayHaveGoneUnseen) {
  for (const std::string unseen :
       {"barrier.cluster.arrive;", "tcgen05.commit.cta_group::1.mbarrier::arrive::one.b64 [box];",
        "mov.u32 %r, %clock; mbarrier.arrive.shared.b64 _, [box], %r;",
        "mov.u32 %r, %clock; setp.eq.u32 %p, %r, 0; @%p mbarrier.arrive.shared.b64 _, [box];"}) {
    // The store's value would be out of bounds, but another thread may have replaced it.
    replay_body("st.shared.u32 [box+8], 4096; mbarrier.init.shared.b64 [box], 99;" + unseen + R"(
      WAIT: mbarrier.try_wait.parity.shared.b64 %p, [box], 0; @!%p bra WAIT;
      ld.shared.u32 %r, [box+8]; ld.shared.u32 %r, [%r]; bar.sync 0;)");
    EXPECT_THAT(events, testing::Contains("unseen global shared f")) << unseen;
    EXPECT_EQ(events.back(), "sync f 0 0") << unseen;
  }
}

TEST(PtxFrontEnd, ABarrierThatIsNeverCompletedIsAGap) {
  EXPECT_TRUE(replay_body(R"(mbarrier.init.shared.b64 [box], 4;
    mbarrier.arrive.expect_tx.shared.b64 _, [box], 16;
    WAIT: mbarrier.try_wait.parity.shared.b64 %p, [box], 0; @!%p bra WAIT; bar.sync 0;)")
                  .unknown_data);
  EXPECT_NE(events.back(), "sync f 0 0");
}

}  // namespace
}  // namespace cudaguard::replay
