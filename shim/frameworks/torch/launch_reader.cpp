#include "shim/frameworks/torch/launch_reader.hpp"

#include "common/format/signature.hpp"

namespace cudaguard::torch {
namespace {

log::Scalar leading_scalar(std::string_view text) {
  return log::scalar_spelled(log::unqualified(text.substr(0, text.find_first_of(",>)"))));
}

}  // namespace

uint64_t element_count(const Dimensions& dimensions) {
  uint64_t count = 1;
  for (const log::Dimension& dimension : dimensions) count *= dimension.size;
  return count;
}

std::string_view LaunchReader::bytes(size_t parameter) {
  const std::string_view all = launch.tail;
  const bool exists = parameter < layout_.size() &&
                      layout_[parameter].offset + layout_[parameter].size <= all.size();
  expect(exists);
  return exists ? all.substr(layout_[parameter].offset, layout_[parameter].size) : "";
}

const ParameterType& LaunchReader::type(size_t parameter) {
  static const ParameterType& unknown = *new ParameterType;
  expect(parameter < types.parameters.size());
  return parameter < types.parameters.size() ? types.parameters[parameter] : unknown;
}

int64_t LaunchReader::integer(size_t parameter) {
  expect(bytes(parameter).size() == log::info(scalar(parameter)).size);
  return log::integer_value(scalar(parameter), log::from_bytes<uint64_t>(bytes(parameter)));
}

log::Scalar LaunchReader::scalar(size_t parameter) { return type(parameter).scalar; }

log::Scalar LaunchReader::scalar_after(std::string_view prefix) {
  const size_t start = types.name.rfind(prefix);
  expect(start != std::string::npos);
  if (start == std::string::npos) return log::Scalar::kUnknown;
  return leading_scalar(std::string_view(types.name).substr(start + prefix.size()));
}

View LaunchReader::array(size_t parameter, int64_t count) {
  expect(count >= 0 && scalar(parameter) != log::Scalar::kUnknown);
  return {pointer(parameter),
          scalar(parameter),
          {{static_cast<uint64_t>(count), log::info(scalar(parameter)).size}}};
}

View LaunchReader::accessor(size_t parameter, size_t rank, log::Scalar type) {
  expect(bytes(parameter).size() == (1 + 2 * rank) * sizeof(uint64_t));
  View view{pointer(parameter), type};
  for (size_t i = 1; i <= rank; ++i) {
    view.dimensions.push_back(
        {field<uint64_t>(parameter, i * sizeof(uint64_t)),
         field<uint64_t>(parameter, (rank + i) * sizeof(uint64_t)) * log::info(type).size});
  }
  return view;
}

View LaunchReader::tensor_info(size_t parameter) {
  const std::string_view spelling = type(parameter).spelling;
  const bool is_wide = spelling.ends_with("unsigned long>");
  const size_t width = is_wide ? sizeof(uint64_t) : sizeof(uint32_t);
  const auto number = [&](size_t index) {
    const size_t offset = sizeof(uint64_t) + index * width;
    return is_wide ? field<uint64_t>(parameter, offset) : field<uint32_t>(parameter, offset);
  };
  const size_t rank_at = sizeof(uint64_t) + 2 * kMostDimensions * width;
  const auto rank = field<uint32_t>(parameter, rank_at);
  expect(bytes(parameter).size() == rank_at + sizeof(uint64_t) && rank <= kMostDimensions);
  View view{pointer(parameter), leading_scalar(spelling.substr(spelling.find('<') + 1))};
  for (size_t i = 0; i < std::min<size_t>(rank, kMostDimensions); ++i) {
    view.dimensions.push_back({number(i), number(kMostDimensions + i) * log::info(view.type).size});
  }
  return view;
}

Dimensions LaunchReader::calculator(size_t parameter, size_t offset, size_t operands,
                                    size_t operand) {
  const auto rank = field<uint32_t>(parameter, offset);
  expect(rank <= kMostDimensions);
  const size_t dividers = offset + sizeof rank;
  const size_t strides = dividers + kMostDimensions * kDividerSize;
  Dimensions dimensions;
  for (size_t i = 0; i < std::min<size_t>(rank, kMostDimensions); ++i) {
    // A divider is the size, a multiplier, and the size's logarithm rounded up.
    const auto [size, multiplier, shift] =
        field<std::array<uint32_t, 3>>(parameter, dividers + i * kDividerSize);
    expect(size > 0 && shift == static_cast<uint32_t>(std::bit_width(size - 1)));
    dimensions.push_back(
        {size, field<uint32_t>(parameter, strides + (i * operands + operand) * sizeof(uint32_t))});
  }
  return dimensions;
}

}  // namespace cudaguard::torch
