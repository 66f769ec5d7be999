// The constant banks of one launch. Bank 0 has the arguments, and in front of them what the driver
// tells a kernel. Bank 3 is `__constant__` memory, which the program may have changed, so it is
// unknown.
#pragma once

#include "tools/report/replay/machine/rows.hpp"

namespace cudaguard::replay::machine {

class ConstantBanks {
 public:
  /// The program and the pointers must outlive it.
  ConstantBanks(const Program& program, const Launch& launch, Pointers& pointers);

  /// The offset is a multiple of 4.
  Word at(uint32_t bank, uint32_t offset) const;
  /// One for each of the program's constants.
  std::vector<Row> rows() const;
  /// A thread's stack grows down from here.
  uint32_t stack_top() const { return stack_top_; }

 private:
  const Program& program_;
  std::string arguments_;
  Pointers& pointers_;
  uint32_t stack_top_;
  std::map<uint32_t, uint32_t> from_driver_;
};

}  // namespace cudaguard::replay::machine
