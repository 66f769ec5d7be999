// All that the rest of the shim asks of a framework such as PyTorch. Each one implements this in
// its folder under frameworks/, and is listed in guard/services.hpp.
#pragma once

#include <chrono>
#include <set>
#include "shim/state/kernels/kernel.hpp"

namespace cudaguard {

/// Thread-safe.
class Framework {
 public:
  static constexpr std::chrono::seconds kLongestDescription{5};

  virtual ~Framework() = default;

  /// Hooks the framework if it has been loaded since the last call. It is called at the start and
  /// after each of the driver's allocations.
  virtual void look() = 0;
  /// Adds what it knows to a kernel that is seen for the first time.
  virtual void recognise(Kernel& kernel) = 0;
  /// Records the names and shapes of the tensors at these addresses, for an incident that is in the
  /// log. It takes at most kLongestDescription. `in_launch` says that this thread is inside the
  /// failing launch.
  virtual void describe(log::IncidentRecord& incident, const std::set<uint64_t>& addresses,
                        bool in_launch) = 0;
};

/// It is complete before the first call is guarded.
using Frameworks = std::vector<Framework*>;

}  // namespace cudaguard
