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
  EXPECT_EQ(replay_body("mbarrier.init.shared.b64 [box], 4;").obstacle,
            "it has the instruction mbarrier.init.shared.b64");
}

}  // namespace
}  // namespace cudaguard::replay
