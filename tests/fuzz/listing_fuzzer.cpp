#include "tests/fuzz/subjects.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  cudaguard::fuzz::replay_listing({data, size});
  return 0;
}
