#include "shim/frameworks/cublas/hooks.hpp"

#include "common/any_of_words.hpp"
#include "shim/base/import_patch.hpp"
#include "shim/base/loaded_modules.hpp"
#include "shim/frameworks/cublas/wrappers.hpp"

namespace cudaguard::cublas {

// Threads that race here make the same exchanges.
void Hooks::look() {
  if (!options_.cublas) return;
  const auto exchange = [&](const Import& import) -> void* {
    // What cuBLAS asks of cuBLASLt for its other routines is its own affair.
    if (contains_any(import.importer, {"/libcublas.so", "/libcublasLt.so"})) return nullptr;
    void* wrapper = import.target ? wrapper_for(import.symbol, import.target) : nullptr;
    if (!wrapper) {
      recorder_.warn("the calls of " + std::string(import.symbol) + " from " +
                     std::string(import.importer.empty() ? "the program" : import.importer) +
                     " cannot be followed, so their operands are not checked");
    }
    return wrapper;
  };
  unwinding_and_forks.between_events([&] {
    constexpr int kMostAttempts = 4;  // After these, the next look tries again.
    for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
      const uint64_t generation = module_generation();
      if (generation == generation_) return;
      check_of_wrappers = &check_;
      running = this;
      if (exchange_imports(has_wrapper, exchange)) generation_ = generation;
    }
  });
}

}  // namespace cudaguard::cublas
