#include "tools/report/symbolize/type_layout.hpp"

#include <dwarf.h>

#include <optional>

#include "tools/report/symbolize/dwarf.hpp"

namespace cudaguard::report {
namespace {

constexpr int kDeepestMember = 32;
constexpr uint64_t kLargestParameter = 32768;
/// Members that overlap, as empty ones do, can double with each level of nesting.
constexpr int kMostMembers = 131072;

std::optional<Dwarf_Die> type_of(Dwarf_Die die) {
  Dwarf_Attribute attribute;
  Dwarf_Die type;
  if (!dwarf_formref_die(dwarf_attr_integrate(&die, DW_AT_type, &attribute), &type) ||
      dwarf_peel_type(&type, &type) != 0) {
    return std::nullopt;
  }
  return type;
}

uint64_t size_of(std::optional<Dwarf_Die> type) {
  Dwarf_Word size = 0;
  return type && dwarf_aggregate_size(&*type, &size) == 0 ? size : 0;
}

bool is_reference(Dwarf_Die type) {
  return dwarf_tag(&type) == DW_TAG_reference_type ||
         dwarf_tag(&type) == DW_TAG_rvalue_reference_type;
}

bool is_float(Dwarf_Die type) { return number_of(type, DW_AT_encoding) == DW_ATE_float; }

/// A plain char stands for raw bytes.
log::Scalar scalar_of(std::optional<Dwarf_Die> type) {
  if (!type || name_of(*type) == "char") return log::Scalar::kUnknown;
  const std::optional<uint64_t> encoding = number_of(*type, DW_AT_encoding);
  if (!encoding) return log::scalar_spelled(name_of(*type));
  const char* kind = *encoding == DW_ATE_float                                           ? "float"
                     : *encoding == DW_ATE_signed || *encoding == DW_ATE_signed_char     ? "int"
                     : *encoding == DW_ATE_unsigned || *encoding == DW_ATE_unsigned_char ? "uint"
                                                                                         : "";
  return log::scalar_of_dtype(kind + std::to_string(8 * size_of(type)));
}

class Flattener {
 public:
  std::vector<Field> fields;

  void add(Dwarf_Die type, uint64_t offset, const std::string& path, int depth) {
    if (depth > kDeepestMember || offset >= kLargestParameter || ++members_ > kMostMembers) return;
    const int tag = dwarf_tag(&type);
    if (tag == DW_TAG_pointer_type || is_reference(type)) {
      std::optional<Dwarf_Die> pointee = type_of(type);
      if (pointee && dwarf_tag(&*pointee) == DW_TAG_subroutine_type) return;
      fields.push_back(
          {Field::kPointer, offset, sizeof(uint64_t), path, size_of(pointee), scalar_of(pointee)});
    } else if (tag == DW_TAG_structure_type || tag == DW_TAG_class_type) {
      add_members(type, offset, path, depth);
    } else if (tag == DW_TAG_array_type) {
      add_elements(type, offset, path, depth);
    } else if (size_of(type) >= sizeof(uint64_t) && !is_float(type)) {
      fields.push_back({Field::kOpaque, offset, size_of(type), path});
    }
  }

 private:
  void add_members(Dwarf_Die type, uint64_t offset, const std::string& path, int depth) {
    // nvcc's stand-in for a lambda holds the captures, and a pointer for the host's own use.
    const bool is_lambda = name_of(type).starts_with("__nv_hdl_wrapper_t");
    for (Dwarf_Die member : children_of(type)) {
      const std::optional<uint64_t> at = number_of(member, DW_AT_data_member_location);
      const std::optional<Dwarf_Die> member_type = type_of(member);
      const std::string name = name_of(member);
      if (!at || !member_type || (is_lambda && name == "data") || name.starts_with("_vptr"))
        continue;
      add(*member_type, offset + *at, name.empty() ? path : path + "." + name, depth + 1);
    }
  }

  void add_elements(Dwarf_Die type, uint64_t offset, const std::string& path, int depth) {
    std::optional<Dwarf_Die> element = type_of(type);
    const uint64_t step = size_of(element);
    if (step == 0) return;
    const uint64_t size = std::min(size_of(type), kLargestParameter);
    if (step == 1) return fields.push_back({Field::kOpaque, offset, size, path});
    for (uint64_t i = 0; i < size / step; ++i) {
      const size_t before = fields.size();
      add(*element, offset + i * step, path + "[" + std::to_string(i) + "]", depth + 1);
      if (fields.size() == before) return;
    }
  }

  int members_ = 0;
};

}  // namespace

std::vector<TypeLayout> parameter_layouts(Dwarf_Die function) {
  std::vector<TypeLayout> layouts;
  for (Dwarf_Die parameter : children_of(function)) {
    if (dwarf_tag(&parameter) != DW_TAG_formal_parameter) continue;
    TypeLayout& layout = layouts.emplace_back();
    std::optional<Dwarf_Die> type = type_of(parameter);
    if (type && is_reference(*type)) type = type_of(*type);
    if (!type) continue;
    Flattener flattener;
    flattener.add(*type, 0, "", 0);
    layout = {name_of(*type), size_of(type), std::move(flattener.fields)};
  }
  return layouts;
}

}  // namespace cudaguard::report
