// What a front end implements. It runs one kind of code, such as PTX, and alone knows its
// instructions and registers.
#pragma once

#include <memory>

#include "tools/report/replay/violation.hpp"

namespace cudaguard::replay {

class Engine;

class FrontEnd {
 public:
  virtual ~FrontEnd() = default;

  /// Runs the block's threads, and tells the engine what they do. It stops as soon as the engine
  /// has met its goal or says not to keep running, and adds a gap for all that it cannot follow.
  virtual void run_block(uint64_t number) = 0;
};

struct SourceLine {
  std::string_view file;
  uint32_t line = 0;  ///< Zero if unknown.
};

/// A kernel that is ready to be replayed. All the threads of a search share it.
class Code {
 public:
  virtual ~Code() = default;

  /// "ptx", or an architecture such as "sm_90".
  virtual std::string name() const = 0;
  virtual MemoryLayout layout() const = 0;
  virtual SourceLine source_of(Site site) const = 0;
  /// For the launch of the engine's scene. The engine must outlive it.
  virtual std::unique_ptr<FrontEnd> make_front_end(Engine& engine) const = 0;
};

}  // namespace cudaguard::replay
