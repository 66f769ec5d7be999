// Stands in for one release of cuBLAS. Its handle is the release's number, and it refuses any
// other.
#include <cstdint>

namespace {

int check(const void* handle) {
  return reinterpret_cast<intptr_t>(handle) == MAJOR_VERSION ? 0 : 1;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int cublasGetStream_v2(void* handle, void** stream) {
  *stream = nullptr;
  return check(handle);
}

int cublasGetPointerMode_v2(void* handle, int* mode) {
  *mode = 0;
  return check(handle);
}

int cublasSgemm_v2(void* handle, int, int, int, int, int, const float*, const float*, int,
                   const float*, int, const float*, float*, int) {
  return check(handle);
}
}
// NOLINTEND(readability-identifier-naming)
