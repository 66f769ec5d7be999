#include "tools/ptx/ops/builtins.hpp"

#include <cstdio>
#include <cstring>

#include "tools/ptx/ops/lanewise.hpp"

namespace cudaguard::ptx {
namespace {

constexpr size_t kLongestString = 1U << 20;

/// One thread's side of a call.
class Caller {
 public:
  Caller(Warp& warp, const Instruction& in, int lane) : warp_(warp), call_(*in.call), lane_(lane) {}

  uint64_t argument(size_t index) const {
    uint64_t value = 0;
    const Slot slot = call_.arguments[index];
    std::memcpy(&value, warp_.local_slot(lane_, slot), std::min<size_t>(slot.size, sizeof value));
    return value;
  }

  void set_result(uint64_t value) const {
    for (const Slot slot : call_.results) {
      std::memcpy(warp_.local_slot(lane_, slot), &value, std::min<size_t>(slot.size, sizeof value));
    }
  }

  template <class T>
  T load(uint64_t address) const {
    T value;
    std::memcpy(&value, warp_.locate({lane_, Space::kGeneric, address, sizeof(T), false}),
                sizeof(T));
    return value;
  }

  std::string string_at(uint64_t address) const {
    std::string text;
    for (char c = 0;
         text.size() < kLongestString && (c = load<char>(address + text.size())) != 0;) {
      text += c;
    }
    return text;
  }

 private:
  Warp& warp_;
  const CallInfo& call_;
  int lane_;
};

/// printf's arguments lie in one buffer, each aligned to its size.
class Formatter {
 public:
  Formatter(const Caller& caller, uint64_t arguments) : caller_(caller), next_(arguments) {}

  std::string format(std::string_view rest) {
    std::string text;
    while (true) {
      const size_t start = rest.find('%');
      const size_t end = start == std::string_view::npos
                             ? start
                             : rest.find_first_not_of("-+ #.*0123456789hlzjt", start + 1);
      if (end == std::string_view::npos) return text.append(rest);
      text.append(rest.substr(0, start))
          .append(convert(rest.substr(start, end - start), rest[end]));
      rest.remove_prefix(end + 1);
    }
  }

  int arguments_used() const { return used_; }

 private:
  template <class T>
  T next() {
    next_ = align_up(next_, sizeof(T)) + sizeof(T);
    ++used_;
    return caller_.load<T>(next_ - sizeof(T));
  }

  template <class T>
  static std::string print(const std::string& specification, T value) {
    const int length = std::snprintf(nullptr, 0, specification.c_str(), value);
    std::string text(std::min<size_t>(std::max(length, 0), kLongestString), '\0');
    std::snprintf(text.data(), text.size() + 1, specification.c_str(), value);
    return text;
  }

  std::string convert(std::string_view prefix, char conversion) {
    std::string head;
    std::string shorts;
    bool wide = false;
    for (const char c : prefix) {
      if (c == 'h') {
        shorts += c;
      } else if (std::strchr("lzjt", c)) {
        wide = true;
      } else {
        head += c == '*' ? std::to_string(next<int32_t>()) : std::string(1, c);
      }
    }
    if (std::strchr("diuoxX", conversion)) {
      return wide ? print(head + "ll" + conversion, next<long long>())
                  : print(head + shorts + conversion, next<int>());
    }
    if (std::strchr("fFeEgGaA", conversion)) return print(head + conversion, next<double>());
    if (conversion == 'c') return print(head + 'c', next<int>());
    if (conversion == 'p') return print(head + 'p', next<void*>());
    if (conversion != 's') return conversion == '%' ? "%" : std::string(prefix) + conversion;
    const auto address = next<uint64_t>();
    return print(head + 's', address == 0 ? "(null)" : caller_.string_at(address).c_str());
  }

  const Caller& caller_;
  uint64_t next_;
  int used_ = 0;
};

void run_printf(Warp& warp, const Instruction& in, Mask lanes) {
  for_each_lane(lanes, [&](int lane) {
    const Caller caller(warp, in, lane);
    if (caller.argument(0) == 0) return caller.set_result(~uint64_t{0});
    Formatter formatter(caller, caller.argument(1));
    warp.grid().environment.print(formatter.format(caller.string_at(caller.argument(0))));
    caller.set_result(formatter.arguments_used());
  });
  warp.proceed(lanes);
}

void run_assert(Warp& warp, const Instruction& in, Mask lanes) {
  for_each_lane(lanes, [&](int lane) {
    const Caller caller(warp, in, lane);
    warp.grid().environment.assertion_failed(
        {caller.string_at(caller.argument(0)), caller.string_at(caller.argument(1)),
         caller.string_at(caller.argument(3)), static_cast<uint32_t>(caller.argument(2)),
         warp.block_index(), warp.thread_index(lane)});
    warp.assertion_failed(lane);
  });
  warp.exit(lanes);
}

void run_malloc(Warp& warp, const Instruction& in, Mask lanes) {
  for_each_lane(lanes, [&](int lane) {
    const Caller caller(warp, in, lane);
    caller.set_result(warp.grid().environment.allocate(caller.argument(0)));
  });
  warp.proceed(lanes);
}

void run_free(Warp& warp, const Instruction& in, Mask lanes) {
  for_each_lane(lanes, [&](int lane) {
    warp.grid().environment.deallocate(Caller(warp, in, lane).argument(0));
  });
  warp.proceed(lanes);
}

constexpr auto kBuiltins = std::to_array<Builtin>({
    {"vprintf", 2, Role::kService, run_printf},
    {"__assertfail", 5, Role::kAssertion, run_assert},
    {"malloc", 1, Role::kService, run_malloc},
    {"free", 1, Role::kService, run_free},
});

}  // namespace

const Builtin& find_builtin(std::string_view name, const CallInfo& call) {
  for (const Builtin& builtin : kBuiltins) {
    if (builtin.name == name && builtin.arguments == call.arguments.size()) return builtin;
  }
  throw Error("the function " + std::string(name) + " is not implemented");
}

}  // namespace cudaguard::ptx
