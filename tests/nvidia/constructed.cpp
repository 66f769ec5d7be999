// A library whose constructor starts CUDA, and then says that it has run.
#include <cuda.h>

#include <cstdio>

namespace {

[[gnu::constructor]] void construct() { std::printf("%s %d\n", PLACE, cuInit(0)); }

}  // namespace
