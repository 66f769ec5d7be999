#include "shim/base/environment.hpp"

#include <unistd.h>

#include <cstdlib>
#include <map>
#include <mutex>

#include <dlfcn.h>
#include "common/format/launcher_link.hpp"
#include "common/format/options.hpp"
#include "shim/base/gate.hpp"
#include "shim/base/import_patch.hpp"

namespace cudaguard {
namespace {

constexpr std::string_view kTestVariable = "PYTEST_CURRENT_TEST";

class Noted {
 public:
  void set(std::string_view name, std::string_view value) {
    const std::lock_guard lock(mutex_);
    values_[std::string(name)] = value;
  }
  std::string get(std::string_view name) {
    const std::lock_guard lock(mutex_);
    return values_[std::string(name)];
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::string> values_;
};

Noted& noted() {
  static Noted& instance = *new Noted;
  return instance;
}

void note_change(std::string_view name, std::string_view value) {
  if (name == kTestVariable || (name == kMailboxVariable && !value.empty()))
    through_gate([&] { noted().set(name, value); });
}

int followed_setenv(const char* name, const char* value, int overwrites) {
  const int result = setenv(name, value, overwrites);
  if (result == 0 && overwrites != 0) note_change(name, value);
  return result;
}

int followed_unsetenv(const char* name) {
  const int result = unsetenv(name);
  if (result == 0) note_change(name, "");
  return result;
}

}  // namespace

void remember_own_variables() {
  for (const char* name : {kOptionsVariable, kRunVariable, kMailboxVariable}) {
    if (const char* value = std::getenv(name)) noted().set(name, value);
  }
}

std::string own_variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : noted().get(name);
}

const std::vector<std::string>& environment_at_start() {
  static const std::vector<std::string>& copy = *[] {
    auto* all = new std::vector<std::string>;
    for (char** variable = environ; variable && *variable; ++variable) all->emplace_back(*variable);
    return all;
  }();
  return copy;
}

std::string variable_at_start(std::string_view name) {
  const std::string start = std::string(name) + '=';
  for (const std::string& entry : environment_at_start()) {
    if (entry.starts_with(start)) return entry.substr(start.size());
  }
  return {};
}

void follow_pythons_variables() {
  noted().set(kTestVariable, variable_at_start(kTestVariable));
  const auto patches = std::to_array<ImportPatch>({
      {"setenv", reinterpret_cast<void*>(followed_setenv)},
      {"unsetenv", reinterpret_cast<void*>(followed_unsetenv)},
  });
  const void* python = dlsym(RTLD_DEFAULT, "Py_GetVersion");
  // A name that could not be kept up to date would blame the wrong test.
  if (python && patch_imports(python, patches) == 0) noted().set(kTestVariable, "");
}

std::string current_test() { return noted().get(kTestVariable); }

std::string mailbox_folder() { return noted().get(kMailboxVariable); }

}  // namespace cudaguard
