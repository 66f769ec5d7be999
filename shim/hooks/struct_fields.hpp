// CUPTI has a struct of parameters for every variant of a call, while cuda.h declares only some of
// the functions. So a wrapper's signature is read off the struct.
#pragma once

#include <tuple>
#include <utility>

namespace cudaguard {

struct AnyField {
  template <class T>
  operator T() const;
};

template <class Struct, class... Fields>
constexpr size_t field_count() {
  if constexpr (requires { Struct{Fields()..., AnyField()}; }) {
    return field_count<Struct, Fields..., AnyField>();
  } else {
    return sizeof...(Fields);
  }
}

#define FIELDS_IF(count, ...)                     \
  if constexpr (field_count<Struct>() == count) { \
    const auto& [__VA_ARGS__] = all;              \
    return std::tuple(__VA_ARGS__);               \
  }

template <class Struct>
auto fields_of(const Struct& all) {
  if constexpr (field_count<Struct>() == 0) return std::tuple();
  FIELDS_IF(1, a)
  FIELDS_IF(2, a, b)
  FIELDS_IF(3, a, b, c)
  FIELDS_IF(4, a, b, c, d)
  FIELDS_IF(5, a, b, c, d, e)
  FIELDS_IF(6, a, b, c, d, e, f)
  FIELDS_IF(7, a, b, c, d, e, f, g)
  FIELDS_IF(8, a, b, c, d, e, f, g, h)
  FIELDS_IF(9, a, b, c, d, e, f, g, h, i)
  FIELDS_IF(10, a, b, c, d, e, f, g, h, i, j)
  FIELDS_IF(11, a, b, c, d, e, f, g, h, i, j, k)
  FIELDS_IF(12, a, b, c, d, e, f, g, h, i, j, k, l)
  FIELDS_IF(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  FIELDS_IF(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
}

#undef FIELDS_IF

}  // namespace cudaguard
