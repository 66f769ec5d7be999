#include "tools/ptx/module.hpp"

#include <bit>
#include <charconv>
#include <cmath>

#include "tools/ptx/image_bytes.hpp"

namespace cudaguard::ptx {
namespace {

constexpr uint64_t kCodeAlignment = 16;

/// The directives between a function's parameters and its body.
void parse_tuning(Lexer& lexer, Signature& function) {
  while (lexer.peek().starts_with('.')) {
    const std::string_view directive = lexer.next();
    Dim3 shape;
    if (lexer.at_number()) shape.x = lexer.integer();
    if (lexer.accept(",")) shape.y = lexer.integer();
    if (lexer.accept(",")) shape.z = lexer.integer();
    if (directive == ".maxntid") function.most_threads = shape.count();
    if (directive == ".reqntid") function.required_block = shape;
    if (directive == ".pragma") lexer.skip_past(";");
  }
}

/// Compilers write each byte beyond ASCII as three octal digits behind a backslash.
std::string unescaped(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    if (text.size() < 2 || text[0] != '\\') {
      plain += text[0];
      text.remove_prefix(1);
      continue;
    }
    const std::string_view digits = text.substr(1, 3);
    unsigned byte = static_cast<unsigned char>(digits[0]);
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), byte, 8).ptr;
    plain += static_cast<char>(byte);
    text.remove_prefix(1 + std::max<size_t>(end - digits.data(), 1));
  }
  return plain;
}

}  // namespace

std::vector<uint64_t> Signature::parameter_offsets() const {
  std::vector<uint64_t> offsets;
  uint64_t end = 0;
  for (const Variable& parameter : parameters) {
    offsets.push_back(align_up(end, parameter.alignment));
    end = offsets.back() + parameter.size;
  }
  offsets.push_back(end);
  return offsets;
}

Module::Module(std::string text) : text_(std::move(text)) {
  require_moderate_size(text_.size());
  Lexer lexer(text_);
  lexer.expect(".version");
  const auto number = std::bit_cast<double>(lexer.number().as(kF64));
  if (!(number >= 1 && number < 1000)) lexer.fail("bad version");
  version_ = std::lround(number * 10);
  while (!lexer.peek().empty()) parse_item(lexer);
}

void Module::count_names(const Lexer& lexer, size_t count) {
  if ((names_ += count) > kMostNames) lexer.fail("the module declares too many names");
}

std::vector<Variable> Module::parse_parameters(Lexer& lexer) {
  std::vector<Variable> parameters;
  if (!lexer.accept("(")) return parameters;
  while (!lexer.accept(")")) {
    if (!parameters.empty()) lexer.expect(",");
    count_names(lexer, 1);
    parameters.push_back(parse_parameter(lexer));
  }
  return parameters;
}

void Module::parse_item(Lexer& lexer) {
  const bool is_extern = lexer.accept(".extern");
  if (starts_declaration(lexer.peek())) {
    for (Variable& variable : parse_variables(lexer)) {
      count_names(lexer, 1 + variable.relocations.size());
      variable.is_extern = is_extern;
      const auto [known, added] = variable_index_.try_emplace(variable.name, variables_.size());
      if (added) variables_.emplace_back();
      if (added || !is_extern) variables_[known->second] = std::move(variable);
    }
  } else if (lexer.peek() == ".entry" || lexer.peek() == ".func") {
    parse_function(lexer, lexer.next() == ".entry");
  } else if (lexer.accept(".target")) {
    parse_target(lexer);
  } else if (lexer.accept(".address_size")) {
    lexer.expect("64");
  } else if (lexer.accept(".file")) {
    parse_file(lexer);
  } else if (lexer.accept(".section")) {
    lexer.next();
    lexer.skip_block();
  } else if (lexer.accept(".pragma") || lexer.accept(".alias")) {
    lexer.skip_past(";");
  } else if (!lexer.accept(".visible") && !lexer.accept(".weak") && !lexer.accept(".common")) {
    lexer.fail("expected a declaration");
  }
}

void Module::parse_target(Lexer& lexer) {
  do {
    const std::string_view word = lexer.name();
    const size_t digits = word.find_first_of("0123456789");
    if (digits != std::string_view::npos &&
        (word.starts_with("sm_") || word.starts_with("compute_"))) {
      std::from_chars(word.data() + digits, word.data() + word.size(), target_);
    }
  } while (lexer.accept(","));
}

void Module::parse_file(Lexer& lexer) {
  count_names(lexer, 1);
  const uint64_t number = lexer.integer();
  const std::string_view quoted = lexer.next();
  files_[number] = unescaped(quoted.substr(1, quoted.size() - 2));
  while (lexer.accept(",")) lexer.integer();
}

void Module::parse_function(Lexer& lexer, bool is_kernel) {
  Signature function{.is_kernel = is_kernel};
  count_names(lexer, 1);
  function.results = parse_parameters(lexer);
  function.name = lexer.name();
  function.parameters = parse_parameters(lexer);
  parse_tuning(lexer, function);
  if (!lexer.accept(";")) {
    function.body = lexer.position();
    lexer.skip_block();
  }
  const auto [known, added] = function_index_.try_emplace(function.name, functions_.size());
  if (added) functions_.emplace_back();
  if (added || function.body != 0) functions_[known->second] = std::move(function);
}

const Variable* Module::variable(std::string_view name) const {
  const auto found = variable_index_.find(name);
  return found == variable_index_.end() ? nullptr : &variables_[found->second];
}

const Signature* Module::function(std::string_view name) const {
  const auto found = function_index_.find(name);
  return found == function_index_.end() ? nullptr : &functions_[found->second];
}

std::string_view Module::file(uint32_t number) const {
  const auto found = files_.find(number);
  return found == files_.end() ? std::string_view() : found->second;
}

uint64_t Module::address_of(const Signature& function) const {
  return kCodeWindow + (&function - functions_.data()) * kCodeAlignment;
}

std::string Module::initial_bytes(const Variable& variable, const Addresses& addresses) const {
  std::string bytes = variable.initial;
  for (const Relocation& relocation : variable.relocations) {
    const Signature* code = function(relocation.symbol);
    const auto data = addresses.find(relocation.symbol);
    if (!code && data == addresses.end()) {
      throw Error("the symbol " + std::string(relocation.symbol) + " is not defined");
    }
    uint64_t address = (code ? address_of(*code) : data->second) + relocation.addend;
    if (relocation.byte >= 0) address = (address >> (8 * relocation.byte)) & 0xff;
    for (uint32_t i = 0; i < variable.type.bytes(); ++i, address >>= 8) {
      bytes[relocation.at + i] = static_cast<char>(address);
    }
  }
  return bytes;
}

}  // namespace cudaguard::ptx
