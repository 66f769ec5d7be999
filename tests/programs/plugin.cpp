// A plugin of demanding.cu. Its builds differ only in the size of this function's stack frame.
#include <array>

extern "C" int step(int (*work)(char* staging)) {
  std::array<char, FRAME_SIZE> staging;
  return work(staging.data());
}
