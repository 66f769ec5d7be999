// The outline of a PTX module. A module can be tens of megabytes, so the bodies of its functions
// are parsed only when a kernel needs them.
#pragma once

#include <map>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "tools/ptx/syntax/declaration.hpp"

namespace cudaguard::ptx {

struct Signature {
  std::string_view name;
  bool is_kernel = false;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  size_t body = 0;  ///< Where its opening brace is in the text. Zero if it is only declared.
  uint64_t most_threads = 0;
  std::optional<Dim3> required_block;

  /// Where each of a kernel's parameters starts in its argument bytes, and then their end.
  std::vector<uint64_t> parameter_offsets() const;
};

/// Where the owner of the memory has put each of a module's global and constant variables.
using Addresses = std::map<std::string_view, uint64_t>;

class Module {
 public:
  /// Throws Error.
  explicit Module(std::string text);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  std::string_view text() const { return text_; }
  /// 88 for `.version 8.8`.
  unsigned version() const { return version_; }
  /// 75 for `.target sm_75`.
  unsigned target() const { return target_; }

  std::span<const Variable> variables() const { return variables_; }
  std::span<const Signature> functions() const { return functions_; }
  /// Null if there is none.
  const Variable* variable(std::string_view name) const;
  const Signature* function(std::string_view name) const;
  /// The path that `.loc` means by this number, or nothing.
  std::string_view file(uint32_t number) const;

  /// The value of a pointer to this function.
  uint64_t address_of(const Signature& function) const;
  /// A variable's first bytes, with the addresses in them filled in. Throws Error.
  std::string initial_bytes(const Variable& variable, const Addresses& addresses) const;

 private:
  void parse_item(Lexer& lexer);
  void count_names(const Lexer& lexer, size_t count);
  std::vector<Variable> parse_parameters(Lexer& lexer);
  void parse_target(Lexer& lexer);
  void parse_file(Lexer& lexer);
  void parse_function(Lexer& lexer, bool is_kernel);

  std::string text_;
  unsigned version_ = 0;
  unsigned target_ = 0;
  size_t names_ = 0;
  std::vector<Variable> variables_;
  std::vector<Signature> functions_;
  std::unordered_map<std::string_view, size_t> variable_index_;
  std::unordered_map<std::string_view, size_t> function_index_;
  std::map<uint32_t, std::string> files_;
};

}  // namespace cudaguard::ptx
