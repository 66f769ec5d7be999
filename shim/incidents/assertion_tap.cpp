#include "shim/incidents/assertion_tap.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <utility>

#include "shim/base/gate.hpp"
#include "shim/base/import_patch.hpp"

namespace cudaguard {
namespace {

constexpr size_t kLongestLine = 64U << 10;
constexpr size_t kMostAssertions = 16;

AssertionTap* the_tap = nullptr;

// Not through the gate: the text often comes during one of the shim's own driver calls.
template <class MakeText>
void listen(bool to_stderr, MakeText make_text) noexcept {
  if (!to_stderr || inert) return;
  const int saved_errno = errno;
  try {
    the_tap->hear(make_text());
  } catch (const std::exception&) {
    // Out of memory. The finding will say that the text was not captured.
  }
  errno = saved_errno;
}

int tapped_vfprintf(FILE* stream, const char* format, va_list arguments) {
  va_list to_measure;
  va_list to_print;
  va_copy(to_measure, arguments);
  va_copy(to_print, arguments);
  listen(stream == stderr, [&] {
    std::string text(std::max(0, std::vsnprintf(nullptr, 0, format, to_measure)), '\0');
    std::vsnprintf(text.data(), text.size() + 1, format, to_print);
    return text;
  });
  va_end(to_measure);
  va_end(to_print);
  return std::vfprintf(stream, format, arguments);
}

int tapped_fprintf(FILE* stream, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int result = tapped_vfprintf(stream, format, arguments);
  va_end(arguments);
  return result;
}

int tapped_fprintf_chk(FILE* stream, int /*flag*/, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int result = tapped_vfprintf(stream, format, arguments);
  va_end(arguments);
  return result;
}

int tapped_vfprintf_chk(FILE* stream, int /*flag*/, const char* format, va_list arguments) {
  return tapped_vfprintf(stream, format, arguments);
}

int tapped_fputs(const char* text, FILE* stream) {
  listen(stream == stderr, [&] { return std::string_view(text); });
  return std::fputs(text, stream);
}

int tapped_fputc(int letter, FILE* stream) {
  listen(stream == stderr, [&] { return std::string(1, static_cast<char>(letter)); });
  return std::fputc(letter, stream);
}

size_t tapped_fwrite(const void* data, size_t size, size_t count, FILE* stream) {
  listen(stream == stderr,
         [&] { return std::string_view(static_cast<const char*>(data), size * count); });
  return std::fwrite(data, size, count, stream);
}

ssize_t tapped_write(int descriptor, const void* data, size_t size) {
  const ssize_t written = write(descriptor, data, size);
  const size_t heard = written < 0 ? size : written;  // The rest of a short write comes again.
  listen(descriptor == STDERR_FILENO,
         [&] { return std::string_view(static_cast<const char*>(data), heard); });
  return written;
}

}  // namespace

AssertionTap& AssertionTap::install(const void* driver_code) {
  if (!the_tap) the_tap = new AssertionTap;
  const auto patches = std::to_array<ImportPatch>({
      {"fprintf", reinterpret_cast<void*>(tapped_fprintf)},
      {"vfprintf", reinterpret_cast<void*>(tapped_vfprintf)},
      {"__fprintf_chk", reinterpret_cast<void*>(tapped_fprintf_chk)},
      {"__vfprintf_chk", reinterpret_cast<void*>(tapped_vfprintf_chk)},
      {"fputs", reinterpret_cast<void*>(tapped_fputs)},
      {"fputc", reinterpret_cast<void*>(tapped_fputc)},
      {"fwrite", reinterpret_cast<void*>(tapped_fwrite)},
      {"write", reinterpret_cast<void*>(tapped_write)},
  });
  patch_imports(driver_code, patches);
  return *the_tap;
}

void AssertionTap::hear(std::string_view text) {
  const std::lock_guard lock(mutex_);
  for (const char letter : text) {
    if (letter == '\n') {
      end_line();
    } else if (line_.size() < kLongestLine) {
      line_ += letter;
    }
  }
}

void AssertionTap::end_line() {
  const std::string line = std::exchange(line_, {});
  const size_t block = line.find(": block: [");
  const size_t text = line.find(" Assertion `", block);
  if (text == std::string::npos) return;
  ++lines_heard_;
  const std::string key = line.substr(0, block) + line.substr(text);
  const auto known = std::find_if(assertions_.begin(), assertions_.end(),
                                  [&](const Assertion& one) { return one.without_thread == key; });
  if (known != assertions_.end()) {
    ++known->threads;
  } else if (assertions_.size() < kMostAssertions) {
    assertions_.push_back({line, key, 1});
  }
}

uint64_t AssertionTap::lines_heard() const {
  const std::lock_guard lock(mutex_);
  return lines_heard_;
}

std::vector<AssertionTap::Assertion> AssertionTap::take() {
  const std::lock_guard lock(mutex_);
  lines_heard_ = 0;
  return std::exchange(assertions_, {});
}

}  // namespace cudaguard
