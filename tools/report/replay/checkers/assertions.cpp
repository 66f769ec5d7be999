// Finds the thread whose assertion failed on the device, and the element that made it fail.
#include "tools/report/replay/checkers/checkers.hpp"

namespace cudaguard::replay {
namespace {

class AssertionChecker : public Checker {
 public:
  explicit AssertionChecker(const CheckerContext& context)
      : goal_(context.goal), violations_(context.violations) {}

  /// Only the assertion that the device has printed is of interest.
  void on_assertion(const FailedAssertion& assertion) override {
    if (goal_.kind != Goal::kAssertion) return;
    if (goal_.assertion_line != 0 && assertion.line != goal_.assertion_line) return;
    violations_.add(
        {.kind = Violation::kAssertion,
         .origin = assertion.condition.origin(),
         .assertion = {assertion.expression, assertion.file, assertion.function, assertion.line}},
        assertion.step, std::countr_zero(assertion.step.lanes));
  }

 private:
  const Goal& goal_;
  Violations& violations_;
};

}  // namespace

std::unique_ptr<Checker> make_assertion_checker(const CheckerContext& context) {
  return std::make_unique<AssertionChecker>(context);
}

}  // namespace cudaguard::replay
