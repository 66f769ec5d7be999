// Watches the executor run one block at a time, and keeps it on what is known. Global memory is
// never the executor's: the checker answers those loads itself.
#pragma once

#include <chrono>

#include "tools/report/replay/engine/knowledge.hpp"
#include "tools/report/replay/footprint.hpp"
#include "tools/report/replay/ptx/detours.hpp"
#include "tools/report/replay/ptx/origins.hpp"
#include "tools/report/replay/ptx/registers.hpp"

namespace cudaguard::replay {

using Deadline = std::chrono::steady_clock::time_point;

/// Why some of a launch was not checked.
struct Gaps {
  bool unknown_data = false;
  bool out_of_time = false;
  std::string obstacle;  ///< Such as an instruction that the executor lacks.

  bool are_none() const { return !unknown_data && !out_of_time && obstacle.empty(); }

  void add(const Gaps& other) {
    unknown_data = unknown_data || other.unknown_data;
    out_of_time = out_of_time || other.out_of_time;
    if (obstacle.empty()) obstacle = other.obstacle;
  }
};

struct BlockResult {
  /// The first of each defect, in the order in which they happened.
  std::vector<Violation> violations;
  /// The last one ended the block, since it explains what was seen.
  bool met_goal = false;
};

class Checker : private ptx::Observer, private ptx::Environment {
 public:
  Checker(const Scene& scene, const Goal& goal, Deadline deadline, bool finds_origins = false);

  BlockResult run_block(uint64_t number);

  Gaps gaps;
  Footprint footprint;  ///< Of all the blocks so far, with Goal::kFootprint.

 private:
  /// One call's part of a thread's local memory.
  struct LocalFrame {
    uint32_t base;
    const ptx::Function* function;
  };

  struct WarpState {
    Registers registers;
    std::array<KnownBytes, ptx::kWarpSize> local;
    /// The frames that have made calls, outermost first. Those from the current one on are stale.
    std::array<std::vector<LocalFrame>, ptx::kWarpSize> callers;
  };

  /// One lane's part in a memory instruction.
  struct Touch {
    int lane;
    ptx::Space space;
    uint64_t address;
    uint32_t size;
    bool writes;
    Tag tag;
    const ptx::Operand* pointer;
  };

  struct Tagged {
    const Object* object;
    uint64_t start;  ///< With `size`, what needs no closer look.
    uint64_t size;
  };

  // checker.cpp
  Verdict on_instruction(ptx::Warp& warp, const ptx::Instruction& in, Mask path,
                         Mask lanes) override;
  Verdict control(ptx::Warp& warp, const ptx::Instruction& in, Mask lanes);
  Verdict detour(ptx::Warp& warp, const ptx::Instruction& in, Mask lanes);
  Verdict lose(ptx::Warp& warp, Mask lanes);
  void pass_slots(const ptx::Warp& warp, int lane, uint32_t from_base,
                  std::span<const ptx::Slot> from, uint32_t to_base, std::span<const ptx::Slot> to);
  Verdict call(ptx::Warp& warp, const ptx::Instruction& in, Mask lanes);
  void give_back(const ptx::Warp& warp, const ptx::Instruction& in, Mask lanes);
  void assertion(ptx::Warp& warp, const ptx::Instruction& in, Mask lanes);
  void report(const ptx::Warp& warp, const ptx::Instruction& in, int lane, Violation violation);
  bool meets_goal(const Violation& violation) const;

  // checker_memory.cpp
  Verdict access(ptx::Warp& warp, const ptx::Instruction& in, Mask lanes);
  bool is_plainly_fine(const ptx::Warp& warp, const ptx::Instruction& in, Mask lanes,
                       uint32_t size) const;
  void load_argument(ptx::Warp& warp, const ptx::Instruction& in, Mask lanes);
  Verdict copy_async(ptx::Warp& warp, const ptx::Instruction& in, Mask lanes);
  /// Whether the executor is to do it.
  bool touch(ptx::Warp& warp, const ptx::Instruction& in, const Touch& touch);
  void touch_global(ptx::Warp& warp, const ptx::Instruction& in, const Touch& touch,
                    const Object* object);
  void touch_on_chip(ptx::Warp& warp, const ptx::Instruction& in, const Touch& touch);
  void write_somewhere(const ptx::Warp& warp, ptx::Space space, Tag tag, int lane);
  void loaded(ptx::Warp& warp, const ptx::Operand& destination, int lane,
              std::optional<uint64_t> value, Origins::Source source);

  // checker_bounds.cpp
  Tag tag_of(uint64_t pointer);
  /// False, after a report, unless the access may be made. `object` may stay null.
  bool check(const ptx::Warp& warp, const ptx::Instruction& in, const Touch& touch,
             const Object*& object);
  std::optional<Violation> judge_global(const Touch& touch, const Object*& object) const;
  std::optional<Violation> judge_variable(const Touch& touch) const;
  std::optional<Violation> judge_unmapped(const Touch& touch, const Object* piece) const;
  std::optional<Violation> judge_local(const ptx::Warp& warp, const ptx::Instruction& in,
                                       const Touch& touch) const;
  const Object* object_of(Tag tag) const;
  bool has_excuse(const Touch& touch, const Object& object) const;

  // The kernel never reaches the world outside.
  ptx::Region find(uint64_t /*address*/) override { return {}; }
  void print(std::string_view /*text*/) override {}
  void assertion_failed(const ptx::FailedAssertion& /*assertion*/) override {}
  uint64_t allocate(uint64_t /*size*/) override { return 0; }
  void deallocate(uint64_t /*address*/) override {}
  bool keep_running(bool waiting) override;

  WarpState& state(const ptx::Warp& warp) { return warps_[warp.number()]; }

  const Scene& scene_;
  Goal goal_;
  Deadline deadline_;
  ptx::BlockRunner runner_;
  Detours detours_;
  std::vector<WarpState> warps_;
  std::vector<Tagged> tagged_;  ///< By (tag - 1) / 2. An even tag's pointer was not to the start.
  KnownBytes shared_;
  bool shared_is_spoilt_ = false;
  GlobalKnowledge global_;
  std::optional<Origins> origins_;
  BlockResult result_;
};

}  // namespace cudaguard::replay
