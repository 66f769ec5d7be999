#include "shim/hooks/wrappers.hpp"

#include "common/export_as.hpp"
#include "shim/base/gate.hpp"
#include "shim/hooks/attachment.hpp"
#include "shim/hooks/call_parameters.hpp"
#include "shim/hooks/call_table.hpp"
#include "shim/hooks/struct_fields.hpp"
#include "shim/hooks/ways_in.hpp"

namespace cudaguard {
namespace {

using Invoke = CUresult (*)(void* function, const void* parameters, const Intervention& changes);

CUresult wrap(uint32_t callback_id, const void* parameters, Invoke invoke) {
  const Hook& hook = *find_hook(callback_id);
  const Wrapper& wrapper = table_wrappers()[&hook - hook_table().data()];
  if (!bind_wrappers()) return CUDA_ERROR_NOT_INITIALIZED;
  if (!wrapper.driver) return CUDA_ERROR_NOT_SUPPORTED;
  Intervention changes;
  const auto call = [&](void* function) { return invoke(function, parameters, changes); };
  Guard* guard = guard_for_wrappers();
  if (!guard || calls_being_handled > 0 || inside_gate) return wrapper.forward(call);

  After after;
  through_gate([&] {
    const Call decoded = hook.decode(parameters);
    after = guard->begin({hook.name, guard->current_context(decoded), nullptr, &changes}, decoded);
  });
  CUresult result = CUDA_SUCCESS;
  do {
    changes.again = false;
    ++calls_being_handled;
    result = changes.result ? *changes.result : wrapper.forward(call);
    --calls_being_handled;
    through_gate([&] {
      if (after) result = after(result);
      if (!changes.again) after = nullptr;
    });
  } while (changes.again);
  return result;
}

template <uint32_t Id, class Parameters, class Fields = decltype(fields_of(Parameters()))>
struct Wrapped;

template <uint32_t Id, class Parameters, class... Fields>
struct Wrapped<Id, Parameters, std::tuple<Fields...>> {
  static CUresult call(Fields... fields) {
    const Parameters parameters{fields...};
    return wrap(Id, &parameters, invoke);
  }

  static CUresult invoke(void* function, const void* parameters, const Intervention& changes) {
    Parameters p = *static_cast<const Parameters*>(parameters);
    if constexpr (requires { p.bytesize; }) p.bytesize = changes.size.value_or(p.bytesize);
    if constexpr (requires { p.dptr = CUdeviceptr{1}; }) p.dptr = changes.address.value_or(p.dptr);
    if constexpr (requires { p.ptr = CUdeviceptr{1}; }) p.ptr = changes.address.value_or(p.ptr);
    return std::apply(reinterpret_cast<CUresult (*)(Fields...)>(function), fields_of(p));
  }
};

}  // namespace

#define HOOK_ROW(name, target, id, parameters, ...) \
  EXPORT_AS(target, name, Wrapped<id, parameters>::call)
#include "shim/hooks/call_list.hpp"
#undef HOOK_ROW

std::span<Wrapper> table_wrappers() {
#define HOOK_ROW(name, target, ...) {name, reinterpret_cast<void*>(target)},
  static Wrapper wrappers[] = {
#include "shim/hooks/call_list.hpp"
  };
  return wrappers;
}

}  // namespace cudaguard
