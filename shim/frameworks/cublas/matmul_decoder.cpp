#include "shim/frameworks/cublas/matmul_decoder.hpp"

#include <string_view>

#include "shim/frameworks/cublas/types.hpp"

namespace cudaguard::cublas {
namespace {

class Descriptor {
 public:
  Descriptor(Function::GetAttribute* query, void* descriptor)
      : query_(query), descriptor_(descriptor) {}

  /// `otherwise` is for a release that lacks the attribute.
  template <class T>
  T get(int attribute, T otherwise = {}) const {
    T value{};
    size_t written = 0;
    const Status status = query_(descriptor_, attribute, &value, sizeof value, &written);
    return status == kSuccess ? value : otherwise;
  }

 private:
  Function::GetAttribute* query_;
  void* descriptor_;
};

/// `names` has those of the rows and columns, as the matrix is stored.
Operand matrix_of(const Function& function, const void* data, void* descriptor,
                  const Operand::Names& names) {
  const Descriptor layout(function.get_of_layout, descriptor);
  Operand operand{.record = {.address = reinterpret_cast<uint64_t>(data),
                             .length = layout.get<int64_t>(kLayoutRows),
                             .lines = layout.get<int64_t>(kLayoutColumns),
                             .leading = layout.get<int64_t>(kLayoutLeading, -1),
                             .batches = layout.get<int32_t>(kLayoutBatches, 1),
                             .element_bits = bits_of(layout.get<int32_t>(kLayoutType, kNoType))},
                  .names = names};
  log::OperandRecord& record = operand.record;
  const auto order = layout.get<int32_t>(kLayoutOrder, -1);
  if (order == kRowMajor) {
    std::swap(record.length, record.lines);
    std::swap(operand.names[1], operand.names[2]);
  }
  if ((order != kColumnMajor && order != kRowMajor) || layout.get<int64_t>(kLayoutPlaneOffset) != 0)
    record.element_bits = 0;
  if (layout.get<int32_t>(kLayoutBatchMode) == kArrayOfPointers) {
    operand.first_entry = 0;
  } else if (record.batches > 1) {
    record.stride = layout.get<int64_t>(kLayoutStride);
  }
  return operand;
}

/// The vector that the epilogue adds, or in which it leaves a gradient.
void add_bias(LibraryCall& call, const Descriptor& matmul, const Operand& a, const Operand& d) {
  const auto epilogue = matmul.get<int32_t>(kMatmulEpilogue);
  call.has_unknown_operands |= (epilogue & kHasAuxiliary) != 0;
  if ((epilogue & (kAddsBias | kGradientOfBias | kGradientFromA | kGradientFromB)) == 0) return;
  const auto address = matmul.get<uint64_t>(kMatmulBias);
  if (address == 0) return;
  const char* size = (epilogue & kGradientFromB) != 0 ? "n" : "m";
  const auto type = matmul.get<int32_t>(kMatmulBiasType, kNoType);
  // By default it has the type of D. Beside narrow inputs it may be of another, but has 16 bits at
  // least.
  const uint32_t bits = type != kNoType              ? bits_of(type)
                        : a.record.element_bits <= 8 ? 16
                                                     : d.record.element_bits;
  add_operand(call, {.record = {.address = address,
                                .length = std::string_view(size) == d.names[1] ? d.record.length
                                                                               : d.record.lines,
                                .batches = d.record.batches,
                                .stride = matmul.get<int64_t>(kMatmulBiasStride),
                                .element_bits = d.first_entry ? 0 : bits,
                                .flags = (epilogue & kAddsBias) != 0 ? 0U : log::kOperandWritten},
                     .names = {"bias", size, "", "", "batchCount", "the bias's stride"}});
}

LibraryCall::Settings settings_for(int mode, CUstream stream) {
  using enum Factors::Place;
  const Factors::Place both = mode == kOnHost ? kHost : mode == kOnDevice ? kDevice : kUnknown;
  return {stream ? stream : CU_STREAM_LEGACY, both, mode == kVectorAndHost ? kHost : both};
}

}  // namespace

void matmul(LibraryCall& call, const Function& function, void* /*handle*/, void* description,
            const void* alpha, const void* a, void* layout_a, const void* b, void* layout_b,
            const void* beta, const void* c, void* layout_c, void* d, void* layout_d,
            const void* /*algorithm*/, void* workspace, size_t workspace_size, CUstream stream) {
  if (!description || !layout_a || !layout_b || !layout_d) return;
  const Descriptor product(function.get_of_matmul, description);
  const Factors factors = factors_of(product.get<int32_t>(kMatmulScaleType, kNoType), alpha, beta);
  const auto mode = product.get<int32_t>(kMatmulPointerMode, -1);
  call.settings = [mode, stream] { return settings_for(mode, stream); };

  Operand result =
      matrix_of(function, d, layout_d, {"D", "m", "n", "ldd", "batchCount", "strideD"});
  if (result.record.is_empty()) return;
  result.record.flags = log::kOperandWritten;
  const auto add_input = [&](const void* data, void* layout, Operand::Names names,
                             bool is_transposed, Operand::Use use) {
    if (is_transposed) std::swap(names[1], names[2]);
    Operand operand = matrix_of(function, data, layout, names);
    operand.use = use;
    operand.factors = factors;
    add_operand(call, operand);
    return operand;
  };
  const Operand first =
      add_input(a, layout_a, {"A", "m", "k", "lda", "batchCount", "strideA"},
                product.get<int32_t>(kMatmulTransposeA) != kNoTranspose, Operand::Use::kWithAlpha);
  add_input(b, layout_b, {"B", "k", "n", "ldb", "batchCount", "strideB"},
            product.get<int32_t>(kMatmulTransposeB) != kNoTranspose, Operand::Use::kWithAlpha);
  // In place, it is D that is to be named.
  if (layout_c && mode != kVectorAndZero && !(c == d && layout_c == layout_d))
    add_input(c, layout_c, {"C", "m", "n", "ldc", "batchCount", "strideC"}, false,
              Operand::Use::kWithBeta);
  add_operand(call, result);
  add_bias(call, product, first, result);
  if (!workspace) return;
  add_operand(call, {.record = {.address = reinterpret_cast<uint64_t>(workspace),
                                .length = static_cast<int64_t>(workspace_size),
                                .flags = log::kOperandWritten | log::kOperandIsScratch},
                     .names = {"workspace", "workspaceSizeInBytes", "", "", "", ""}});
}

}  // namespace cudaguard::cublas
