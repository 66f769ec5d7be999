// Reads the arguments of one of PyTorch's launches, and the structs that they are made of. No read
// leaves the recorded bytes, and whatever does not look as expected lowers the trust.
#pragma once

#include <span>
#include "shim/state/kernels/kernel_types.hpp"
#include "shim/state/kernels/range_check.hpp"

namespace cudaguard::torch {

using Dimensions = std::vector<log::Dimension>;

class LaunchReader {
 public:
  LaunchReader(const KernelTypes& declared, std::span<const log::Parameter> layout,
               const log::Operation& recorded)
      : types(declared), launch(recorded), layout_(layout) {}

  const KernelTypes& types;
  const log::Operation& launch;

  void expect(bool condition) { trusted_ = trusted_ && condition; }
  bool trusted() const { return trusted_; }

  // Parameters count from 0, and offsets are bytes into the parameter.
  std::string_view bytes(size_t parameter);
  template <class T>
  T field(size_t parameter, size_t offset) {
    const std::string_view all = bytes(parameter);
    expect(offset <= all.size() && sizeof(T) <= all.size() - offset);
    return log::from_bytes<T>(all.substr(std::min(offset, all.size())));
  }
  uint64_t pointer(size_t parameter, size_t offset = 0) {
    return field<uint64_t>(parameter, offset);
  }
  /// Of whichever width it has.
  int64_t integer(size_t parameter);
  log::Scalar scalar(size_t parameter);
  /// The type whose spelling comes next behind the last `prefix` in the kernel's name.
  log::Scalar scalar_after(std::string_view prefix);

  /// `count` elements in a row, from a pointer parameter.
  View array(size_t parameter, int64_t count);
  /// A PackedTensorAccessor64.
  View accessor(size_t parameter, size_t rank, log::Scalar type);
  /// A TensorInfo.
  View tensor_info(size_t parameter);

  /// One operand's dimensions in an OffsetCalculator, innermost first.
  Dimensions calculator(size_t parameter, size_t offset, size_t operands, size_t operand);
  static constexpr size_t calculator_size(size_t operands) {
    return sizeof(int32_t) + kMostDimensions * (kDividerSize + operands * sizeof(uint32_t));
  }

 private:
  static constexpr size_t kMostDimensions = 25;
  static constexpr size_t kDividerSize = 12;

  const ParameterType& type(size_t parameter);

  std::span<const log::Parameter> layout_;
  bool trusted_ = true;
};

uint64_t element_count(const Dimensions& dimensions);

}  // namespace cudaguard::torch
