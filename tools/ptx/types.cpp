#include "tools/ptx/types.hpp"

#include <map>

namespace cudaguard::ptx {

std::optional<Type> type_named(std::string_view name) {
  static const auto& types =
      *new std::map<std::string_view, Type>{{"b8", {Type::kBits, 8}},
                                            {"b16", {Type::kBits, 16}},
                                            {"b32", {Type::kBits, 32}},
                                            {"b64", {Type::kBits, 64}},
                                            {"b128", {Type::kBits, 128}},
                                            {"u8", {Type::kUnsigned, 8}},
                                            {"u16", {Type::kUnsigned, 16}},
                                            {"u32", {Type::kUnsigned, 32}},
                                            {"u64", {Type::kUnsigned, 64}},
                                            {"s8", {Type::kSigned, 8}},
                                            {"s16", {Type::kSigned, 16}},
                                            {"s32", {Type::kSigned, 32}},
                                            {"s64", {Type::kSigned, 64}},
                                            {"f16", {Type::kFloat, 16}},
                                            {"f32", {Type::kFloat, 32}},
                                            {"f64", {Type::kFloat, 64}},
                                            {"f16x2", {Type::kFloat, 16, 2}},
                                            {"f32x2", {Type::kFloat, 32, 2}},
                                            {"bf16", {Type::kBrainFloat, 16}},
                                            {"bf16x2", {Type::kBrainFloat, 16, 2}},
                                            {"pred", kPred}};
  const auto found = types.find(name);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Space> space_named(std::string_view name) {
  if (name == "global") return Space::kGlobal;
  if (name == "const") return Space::kConstant;
  // A block's own addresses are valid in its cluster too. Only mapa makes others.
  if (name == "shared" || name == "shared::cta" || name == "shared::cluster") return Space::kShared;
  if (name == "local") return Space::kLocal;
  if (name == "param" || name == "param::entry" || name == "param::func") return Space::kParameter;
  return std::nullopt;
}

}  // namespace cudaguard::ptx
