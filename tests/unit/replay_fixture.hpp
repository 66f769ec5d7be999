// Feeds events to the replay's engine and checkers, with no code to run.
#pragma once

#include <gmock/gmock.h>

#include "tools/report/replay/checkers/checkers.hpp"
#include "tools/report/replay/engine/engine.hpp"

namespace cudaguard::replay {

/// Its kernel is a script. The scene has 3 blocks of 64 threads, and no memory until a test adds
/// it.
class ReplayFixture : public testing::Test, private Code {
 protected:
  static constexpr uint64_t kFirst = 0x7f00'0000'0000;
  static constexpr uint64_t kSecond = kFirst + 1024;
  static constexpr uint64_t kFarAway = kFirst + (uint64_t{1} << 32);
  static constexpr Step kLaneZero{Site{7}, 0, 1};

  ReplayFixture() { scene = {.code = this, .launch = {.grid = {3}, .block = {64}}}; }

  /// The first call makes the engine, from the scene and the goal as they are then.
  BlockResult run(std::function<void()> script, uint64_t block = 0) {
    if (!engine) engine.emplace(scene, goal, checkers, deadline);
    script_ = std::move(script);
    return engine->run_block(block);
  }

  /// Lane n accesses the nth element from `address` on, through a pointer that stems from
  /// `pointer`.
  Access elements(uint64_t pointer, uint64_t address, Mask lanes = 1, uint32_t size = 4) {
    tags.fill(engine->pointers().tag_of(pointer));
    for (int lane = 0; lane < kWarpSize; ++lane) addresses[lane] = address + lane * size;
    return {.step = {kLaneZero.site, 0, lanes}, .size = size, .addresses = addresses, .tags = tags};
  }

  /// Returns the lanes that are allowed.
  Mask send(Access access, Access::Kind kind = Access::kRead, Space space = Space::kGlobal) {
    access.kind = kind;
    access.space = space;
    return engine->access(access);
  }

  Scene scene;
  Goal goal;
  Deadline deadline = Deadline::max();
  std::vector<MakeChecker*> checkers;
  std::optional<Engine> engine;
  PerLane<uint64_t> addresses{};
  Tags tags{};

 private:
  class Player : public FrontEnd {
   public:
    explicit Player(const std::function<void()>& script) : script_(script) {}
    void run_block(uint64_t /*number*/) override { script_(); }

   private:
    const std::function<void()>& script_;
  };

  std::string name() const override { return "script"; }
  MemoryLayout layout() const override { return scene.layout; }
  SourceLine source_of(Site /*site*/) const override { return {}; }
  std::unique_ptr<FrontEnd> make_front_end(Engine& /*engine*/) const override {
    return std::make_unique<Player>(script_);
  }

  std::function<void()> script_;
};

}  // namespace cudaguard::replay
