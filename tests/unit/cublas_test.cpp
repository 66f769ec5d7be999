// The decoders against cuBLAS's own headers and descriptors, and the arithmetic of operands.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include <random>

#include "shim/frameworks/cublas/matmul_decoder.hpp"
#include "shim/frameworks/cublas/types.hpp"
#include "tools/report/diagnose/oversized.hpp"

#if __has_include(<cublasLt.h>)
#include <cublasLt.h>
#endif

namespace cudaguard {
namespace {

TEST(Operand, SpansExactlyItsElements) {
  std::mt19937 random(1);
  const auto between = [&](int low, int high) {
    return std::uniform_int_distribution<int64_t>(low, high)(random);
  };
  for (int trial = 0; trial < 1000; ++trial) {
    const log::OperandRecord operand{.address = 1 << 20,
                                     .length = between(1, 5),
                                     .lines = between(1, 5),
                                     .leading = between(0, 8),
                                     .batches = between(1, 4),
                                     .stride = between(-50, 50),
                                     .element_bits = 16};
    std::set<uint64_t> elements;
    for (int64_t batch = 0; batch < operand.batches; ++batch) {
      for (int64_t i = 0; i < operand.lines * operand.length; ++i) {
        elements.insert(operand.address + 2 * (batch * operand.stride + i % operand.length +
                                               i / operand.length * operand.leading));
      }
    }
    const log::Extent extent = operand.extent();
    ASSERT_TRUE(operand.start() == *elements.begin() && operand.end() == *elements.rbegin() + 2);
    ASSERT_TRUE(extent.address == operand.start() &&
                extent.address + extent.span() == operand.end());
  }
}

TEST(Operand, HugeSizesDoNotWrapAround) {
  constexpr int64_t kHuge = INT64_MAX;
  for (const int64_t stride : {INT64_MIN, int64_t{1} << 62, kHuge}) {
    log::OperandRecord operand{4096, 1, 1, 1, 5, stride, 4096, 8192, 0, 128};
    EXPECT_FALSE(operand.fits());
    operand.length = operand.lines = operand.leading = operand.batches = kHuge;
    EXPECT_FALSE(operand.fits());
    const std::array operands = {
        report::Operand{operand, "A", {"m", "k", "lda", "count", "stride"}}};
    EXPECT_TRUE(report::oversized_in(operands).empty());
  }
}

#if __has_include(<cublasLt.h>)

TEST(Cublas, TypesHaveTheHeadersNumbers) {
  const std::map<uint32_t, std::vector<cudaDataType>> types = {
      {4, {CUDA_R_4I, CUDA_R_4U}},
      {8, {CUDA_C_4I, CUDA_C_4U, CUDA_R_8I, CUDA_R_8U, CUDA_R_8F_E4M3, CUDA_R_8F_E5M2}},
      {16, {CUDA_C_8I, CUDA_C_8U, CUDA_R_16F, CUDA_R_16BF, CUDA_R_16I, CUDA_R_16U}},
      {32, {CUDA_C_16F, CUDA_C_16BF, CUDA_C_16I, CUDA_C_16U, CUDA_R_32F, CUDA_R_32I, CUDA_R_32U}},
      {64, {CUDA_C_32F, CUDA_C_32I, CUDA_C_32U, CUDA_R_64F, CUDA_R_64I, CUDA_R_64U}},
      {128, {CUDA_C_64F, CUDA_C_64I, CUDA_C_64U}}};
  for (const auto& [bits, all] : types) {
    for (const cudaDataType type : all) EXPECT_EQ(cublas::bits_of(type), bits) << type;
  }
  EXPECT_EQ(cublas::bits_of(-1), 0U);
  EXPECT_EQ(cublas::factor_type(CUBLAS_COMPUTE_16F_PEDANTIC, CUDA_R_16F), CUDA_R_16F);
  EXPECT_EQ(cublas::factor_type(CUBLAS_COMPUTE_32F_FAST_TF32, CUDA_C_32F), CUDA_C_32F);
  EXPECT_EQ(cublas::factor_type(CUBLAS_COMPUTE_32F_FAST_16BF, CUDA_R_16BF), CUDA_R_32F);
  EXPECT_EQ(cublas::factor_type(CUBLAS_COMPUTE_64F, CUDA_C_64F), CUDA_C_64F);
  EXPECT_EQ(cublas::factor_type(CUBLAS_COMPUTE_32I, CUDA_R_32I), CUDA_R_32I);
}

/// NVIDIA's own cuBLASLt makes descriptors without a device.
class NvidiasCublasLt : public testing::TestWithParam<const char*> {
 protected:
#define REAL(name) reinterpret_cast<decltype(&name)>(dlsym(library_, #name))

  void SetUp() override {
    library_ = dlopen(GetParam(), RTLD_LAZY);
    if (!library_) GTEST_SKIP() << dlerror();
    ASSERT_EQ(REAL(cublasLtMatmulDescCreate)(&product_, CUBLAS_COMPUTE_32F, CUDA_R_32F), 0);
  }

  void TearDown() override {
    if (product_) REAL(cublasLtMatmulDescDestroy)(product_);
    for (auto* one : layouts_) REAL(cublasLtMatrixLayoutDestroy)(one);
  }

  template <class T>
  void set(cublasLtMatmulDescAttributes_t attribute, T value) {
    ASSERT_EQ(REAL(cublasLtMatmulDescSetAttribute)(product_, attribute, &value, sizeof(T)), 0);
  }
  template <class T>
  void set(cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t attribute, T value) {
    ASSERT_EQ(REAL(cublasLtMatrixLayoutSetAttribute)(layout, attribute, &value, sizeof(T)), 0);
  }

  cublasLtMatrixLayout_t layout(cudaDataType type, int rows, int columns, int leading) {
    EXPECT_EQ(
        REAL(cublasLtMatrixLayoutCreate)(&layouts_.emplace_back(), type, rows, columns, leading),
        0);
    set(layouts_.back(), CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 2);
    set(layouts_.back(), CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t{100});
    return layouts_.back();
  }

  LibraryCall decode(void* a, void* b, void* d) {
    const auto query = [&](const char* name) {
      return reinterpret_cast<cublas::Function::GetAttribute*>(dlsym(library_, name));
    };
    LibraryCall call;
    cublas::matmul(call,
                   {.get_of_layout = query("cublasLtMatrixLayoutGetAttribute"),
                    .get_of_matmul = query("cublasLtMatmulDescGetAttribute")},
                   nullptr, product_, nullptr, nullptr, a, nullptr, b, nullptr, nullptr, d, nullptr,
                   d, nullptr, nullptr, 0, nullptr);
    return call;
  }

 private:
  void* library_ = nullptr;
  cublasLtMatmulDesc_t product_ = nullptr;
  std::vector<cublasLtMatrixLayout_t> layouts_;
};

TEST_P(NvidiasCublasLt, DescriptorsAreDecoded) {
  set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  set(CUBLASLT_MATMUL_DESC_POINTER_MODE, CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_HOST);
  set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BGRADB);
  set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, uint64_t{4096});
  set(CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE, int64_t{16});
  set(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, CUDA_R_16F);
  cublasLtMatrixLayout_t b = layout(CUDA_R_16BF, 4, 3, 9);
  set(b, CUBLASLT_MATRIX_LAYOUT_ORDER, CUBLASLT_ORDER_ROW);
  const LibraryCall call = decode(layout(CUDA_R_16BF, 4, 2, 8), b, layout(CUDA_R_32F, 2, 3, 7));
  std::vector<std::string> found;
  for (const Operand& one : call.operands) {
    const log::OperandRecord& r = one.record;
    std::ostringstream words;
    words << one.names[0] << ' ' << one.names[1] << r.length << ' ' << one.names[2] << r.lines
          << " ld" << r.leading << ' ' << r.batches << 'x' << r.stride << ' ' << r.element_bits;
    found.push_back(words.str());
  }
  EXPECT_THAT(found, testing::ElementsAre("A k4 m2 ld8 2x100 16", "B n3 k4 ld9 2x100 16",
                                          "D m2 n3 ld7 2x100 32", "bias n3 1 ld0 2x16 16"));
  EXPECT_FALSE(call.has_unknown_operands);
  EXPECT_EQ(call.operands.at(0).factors.part_size, 4);
  EXPECT_EQ(call.settings().alpha, Factors::Place::kUnknown);
  EXPECT_EQ(call.settings().beta, Factors::Place::kHost);
}

TEST_P(NvidiasCublasLt, OtherLayoutsAreNotGuessedAt) {
  cublasLtMatrixLayout_t tiled = layout(CUDA_R_8I, 4, 4, 128);
  set(tiled, CUBLASLT_MATRIX_LAYOUT_ORDER, CUBLASLT_ORDER_COL32);
  cublasLtMatrixLayout_t planar = layout(CUDA_C_16F, 4, 4, 4);
  set(planar, CUBLASLT_MATRIX_LAYOUT_PLANE_OFFSET, int64_t{64});
  const LibraryCall call = decode(tiled, planar, layout(CUDA_R_32F, 4, 4, 4));
  EXPECT_TRUE(call.has_unknown_operands);
  EXPECT_EQ(call.operands.size(), 1U);
}

// Put the folder of another release on the library path to try that one too.
INSTANTIATE_TEST_SUITE_P(Releases, NvidiasCublasLt,
                         testing::Values("libcublasLt.so.12", CUDA_ROOT "/lib64/libcublasLt.so"),
                         [](const auto& one) { return one.index == 0 ? "Twelve" : "Toolkit"; });

#endif

}  // namespace
}  // namespace cudaguard
