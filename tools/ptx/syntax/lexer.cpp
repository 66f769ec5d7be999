#include "tools/ptx/syntax/lexer.hpp"

#include <algorithm>
#include <bit>
#include <charconv>

namespace cudaguard::ptx {
namespace {

constexpr size_t kMostStatements = 1U << 20;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool starts_name(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$' || c == '%';
}

template <class T, class... Format>
bool parse_whole(std::string_view text, T& value, Format... format) {
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, format...);
  return error == std::errc() && stop == end;
}

std::optional<Number> parse_number(std::string_view text) {
  Number number;
  int base = text[0] == '0' ? 8 : 10;
  const char prefix = text.size() > 2 && base == 8 ? static_cast<char>(text[1] | 0x20) : '\0';
  if (prefix == 'f' || prefix == 'd' || prefix == 'x' || prefix == 'b') {
    if (prefix == 'f') number.kind = Number::kSingle;
    if (prefix == 'd') number.kind = Number::kDouble;
    base = prefix == 'b' ? 2 : 16;
    text.remove_prefix(2);
  } else if (text.find_first_of(".eE") != std::string_view::npos) {
    double value = 0;
    if (!parse_whole(text, value)) return std::nullopt;
    return Number{Number::kDouble, std::bit_cast<uint64_t>(value)};
  }
  if (text.ends_with('U')) text.remove_suffix(1);
  return parse_whole(text, number.bits, base) ? std::optional(number) : std::nullopt;
}

}  // namespace

uint64_t Number::as(Type type) const {
  if ((type != kF32 && type != kF64) || (type == kF32 ? kSingle : kDouble) == kind) return bits;
  auto value = static_cast<double>(static_cast<int64_t>(bits));
  if (kind == kSingle) value = std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (kind == kDouble) value = std::bit_cast<double>(bits);
  return type == kF32 ? std::bit_cast<uint32_t>(static_cast<float>(value))
                      : std::bit_cast<uint64_t>(value);
}

Lexer::Lexer(std::string_view text, size_t start) : text_(text) { scan(start); }

size_t Lexer::skip_space(size_t at) const {
  while (at < text_.size()) {
    if (static_cast<unsigned char>(text_[at]) <= ' ') {
      ++at;
    } else if (text_.substr(at).starts_with("//")) {
      at = std::min(text_.find('\n', at), text_.size());
    } else if (text_.substr(at).starts_with("/*")) {
      const size_t end = text_.find("*/", at + 2);
      at = end == std::string_view::npos ? text_.size() : end + 2;
    } else {
      break;
    }
  }
  return at;
}

size_t Lexer::end_of_token(size_t at) const {
  const char first = text_[at];
  const auto letter = [&](size_t index) { return index < text_.size() ? text_[index] : '\0'; };
  if (first == '"') {
    for (++at; at < text_.size() && text_[at] != '"';) at += text_[at] == '\\' ? 2 : 1;
    return std::min(at + 1, text_.size());
  }
  if (first != '.' && !starts_name(first) && !is_digit(first)) return at + 1;
  for (size_t end = at + 1;; ++end) {
    const char c = letter(end);
    const bool exponent_sign = (c == '-' || c == '+') && is_digit(first) &&
                               (text_[end - 1] | 0x20) == 'e' &&
                               (first != '0' || !starts_name(letter(at + 1)));
    if (c == ':' && letter(end + 1) == ':') {
      ++end;
    } else if (!(starts_name(c) && c != '%') && !is_digit(c) && !(c == '.' && first != '.') &&
               !exponent_sign) {
      return end;
    }
  }
}

void Lexer::scan(size_t from) {
  const size_t start = skip_space(from);
  token_ = text_.substr(start, start < text_.size() ? end_of_token(start) - start : 0);
}

std::string_view Lexer::next() {
  if (token_.empty()) fail("the text ends too early");
  const std::string_view token = token_;
  scan(position() + token.size());
  return token;
}

bool Lexer::accept(std::string_view token) {
  if (token_ != token) return false;
  next();
  return true;
}

void Lexer::expect(std::string_view token) {
  if (!accept(token)) fail("expected '" + std::string(token) + "'");
}

bool Lexer::at_name() const { return !token_.empty() && starts_name(token_[0]); }

bool Lexer::at_number() const { return token_ == "-" || (!token_.empty() && is_digit(token_[0])); }

std::string_view Lexer::name() {
  if (!at_name()) fail("expected a name");
  return next();
}

Number Lexer::number() {
  const bool negative = accept("-");
  std::optional<Number> value = at_number() ? parse_number(token_) : std::nullopt;
  if (!value) fail("expected a number");
  next();
  if (!negative) return *value;
  if (value->kind == Number::kInteger) return {value->kind, -value->bits};
  return {value->kind, value->bits ^ (uint64_t{1} << (value->kind == Number::kSingle ? 31 : 63))};
}

uint64_t Lexer::integer() {
  const Number value = number();
  if (value.kind != Number::kInteger) fail("expected a whole number");
  return value.bits;
}

int64_t Lexer::offset() {
  uint64_t sum = 0;
  while (accept("+") || token_ == "-") sum += integer();
  return static_cast<int64_t>(sum);
}

void Lexer::skip_block() {
  if (token_ != "{") fail("expected '{'");
  size_t depth = 0;
  size_t statements = 0;
  for (size_t at = position(); at < text_.size();) {
    const char c = text_[at];
    if (c == '{' && ++depth > kDeepestNesting) fail("braces are nested too deeply");
    if ((c == '{' || c == ';') && ++statements > kMostStatements) fail("the function is too long");
    if (c == '}' && --depth == 0) return scan(at + 1);
    at = c == '"' ? end_of_token(at) : std::max(at + 1, c == '/' ? skip_space(at) : 0);
  }
  fail("a brace is never closed");
}

void Lexer::skip_past(std::string_view token) {
  while (next() != token) {
  }
}

void Lexer::fail(const std::string& problem) const {
  const auto line = 1 + std::count(text_.data(), token_.data(), '\n');
  throw Error("PTX line " + std::to_string(line) + ", at '" + std::string(token_.substr(0, 40)) +
              "': " + problem);
}

}  // namespace cudaguard::ptx
