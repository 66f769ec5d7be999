// Encoding tensor maps. No kernel can use one here, so a map is only a digest of its description.
// As on hardware, nothing is checked against the memory that it describes.
#include <span>

#include "tools/sim/driver/api.hpp"
#include "tools/sim/driver/machine.hpp"

namespace cudaguard::sim {
namespace {

constexpr unsigned kFirstWithTensorMaps = 90;
constexpr uint64_t kMapAlignment = 64;
constexpr uint64_t kTensorAlignment = 16;
constexpr uint64_t kDigestMixer = 0xd6e8'feb8'6659'fd93;
/// In the order of CUtensorMapDataType.
constexpr auto kBitsOfElements =
    std::to_array<uint64_t>({8, 16, 32, 32, 64, 64, 16, 32, 64, 16, 32, 32, 32, 4, 8, 8});

void require_valid(bool holds) { require(holds, CUDA_ERROR_INVALID_VALUE); }

/// Gathers a description, and holds each part to the bounds that cuda.h gives it.
class MapDigest {
 public:
  MapDigest(CUtensorMapDataType type, uint32_t rank, const cuuint64_t* sizes,
            const cuuint64_t* strides, const cuuint32_t* steps, CUtensorMapInterleave interleave) {
    add(type, 0, kBitsOfElements.size() - 1);
    add(interleave, 0, CU_TENSOR_MAP_INTERLEAVE_32B);
    add(rank, interleave == CU_TENSOR_MAP_INTERLEAVE_NONE ? 1 : 3, 5);
    add_all(sizes, rank, 1, int64_t{1} << 32);
    add_all(strides, rank - 1, 0, (int64_t{1} << 40) - 1);
    add_all(steps, rank, 1, 8);
    for (const uint64_t stride : std::span(strides, rank - 1))
      require_valid(stride % kTensorAlignment == 0);
  }

  void add(int64_t value, int64_t lowest = INT64_MIN, int64_t highest = INT64_MAX) {
    require_valid(value >= lowest && value <= highest);
    digest_ = (std::rotl(digest_, 29) ^ value) * kDigestMixer;
  }

  template <class T>
  void add_all(const T* values, size_t count, int64_t lowest, int64_t highest) {
    require_valid(values || count == 0);
    for (const T value : std::span(values, count))
      add(static_cast<int64_t>(value), lowest, highest);
  }

  void write(CUtensorMap* map, void* address, std::initializer_list<int> modes) {
    for (const int mode : modes) add(mode);
    api::replace_tensor_address(map, address);
    for (cuuint64_t& word : std::span(map->opaque).first(std::size(map->opaque) - 1)) {
      add(0);
      word = digest_;
    }
  }

 private:
  uint64_t digest_ = 1;
};

}  // namespace

void api::replace_tensor_address(CUtensorMap* map, void* address) {
  current_context();
  require(settings().capability >= kFirstWithTensorMaps, CUDA_ERROR_NOT_SUPPORTED);
  const auto start = reinterpret_cast<uintptr_t>(address);
  require_valid(map && reinterpret_cast<uintptr_t>(map) % kMapAlignment == 0 &&
                start % kTensorAlignment == 0);
  map->opaque[std::size(map->opaque) - 1] = ~start * kDigestMixer;
}

void api::encode_tiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address,
                       const cuuint64_t* sizes, const cuuint64_t* strides, const cuuint32_t* box,
                       const cuuint32_t* steps, CUtensorMapInterleave interleave,
                       CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                       CUtensorMapFloatOOBfill fill) {
  MapDigest digest(type, rank, sizes, strides, steps, interleave);
  digest.add_all(box, rank, 1, 256);
  require_valid(interleave != CU_TENSOR_MAP_INTERLEAVE_NONE ||
                box[0] * kBitsOfElements[type] % (8 * kTensorAlignment) == 0);
  digest.write(map, address, {swizzle, promotion, fill});
}

void api::encode_im2col(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address,
                        const cuuint64_t* sizes, const cuuint64_t* strides, const int* lower,
                        const int* upper, cuuint32_t channels, cuuint32_t pixels,
                        const cuuint32_t* steps, CUtensorMapInterleave interleave,
                        CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                        CUtensorMapFloatOOBfill fill) {
  MapDigest digest(type, rank, sizes, strides, steps, interleave);
  digest.add(rank, 3, 5);
  digest.add_all(lower, rank - 2, INT16_MIN, INT16_MAX);
  digest.add_all(upper, rank - 2, INT16_MIN, INT16_MAX);
  digest.add(channels, 0, 256);
  digest.add(pixels, 0, 1024);
  digest.write(map, address, {swizzle, promotion, fill});
}

#if CUDA_VERSION >= 12080
void api::encode_im2col_wide(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank,
                             void* address, const cuuint64_t* sizes, const cuuint64_t* strides,
                             int lower, int upper, cuuint32_t channels, cuuint32_t pixels,
                             const cuuint32_t* steps, CUtensorMapInterleave interleave,
                             CUtensorMapIm2ColWideMode mode, CUtensorMapSwizzle swizzle,
                             CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  constexpr unsigned kFirstWithWideMaps = 100;
  require(settings().capability >= kFirstWithWideMaps, CUDA_ERROR_NOT_SUPPORTED);
  MapDigest digest(type, rank, sizes, strides, steps, interleave);
  digest.add(rank, 3, 5);
  digest.add(lower, INT16_MIN, INT16_MAX);
  digest.add(upper, INT16_MIN, INT16_MAX);
  digest.add(channels, 0, 256);
  digest.add(pixels, 0, 1024);
  digest.write(map, address, {mode, swizzle, promotion, fill});
}
#endif

}  // namespace cudaguard::sim
