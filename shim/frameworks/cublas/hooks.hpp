// This folder follows cuBLAS. It turns each call of the gemm family into the operands that the
// manual promises, for checks/operands. It hooks cuBLAS by rewriting the imports of whatever calls
// it, and by exchanging the addresses that dlsym returns.
#pragma once

#include "shim/checks/operands/operands.hpp"
#include "shim/state/kernels/framework.hpp"

namespace cudaguard::cublas {

class Hooks final : public Framework {
 public:
  Hooks(const Options& options, Recorder& recorder, Operands& check)
      : options_(options), recorder_(recorder), check_(check) {}

  void look() override;
  void recognise(Kernel& /*kernel*/) override {}
  void describe(log::IncidentRecord& /*incident*/, const std::set<uint64_t>& /*addresses*/,
                bool /*in_launch*/) override {}

  /// Null until CUDA has started. A library that is loaded later may call cuBLAS before it makes
  /// any driver call, so the shim's dlsym has them look, too.
  static inline std::atomic<Hooks*> running{nullptr};

 private:
  const Options& options_;
  Recorder& recorder_;
  Operands& check_;
  std::atomic<uint64_t> generation_{0};
};

}  // namespace cudaguard::cublas
