#include "shim/hooks/cupti_subscriber.hpp"

#include <cupti_callbacks.h>
#include <cupti_driver_cbid.h>
#include <dlfcn.h>

#include <memory>
#include <stdexcept>

#include "shim/base/gate.hpp"
#include "shim/hooks/call_table.hpp"
#include "shim/hooks/cupti_search.hpp"
#include "shim/hooks/ways_in.hpp"

namespace cudaguard {
namespace {

// The STATE domain, by number and shape, since the headers of early CUDA 12 lack it.
constexpr auto kStateDomain = static_cast<CUpti_CallbackDomain>(6);
constexpr CUpti_CallbackId kFatalError = 1;
struct StateData {
  CUptiResult result;
  const char* message;
};

/// A call that this thread has entered and not yet left. They can nest.
struct OpenCall {
  CUpti_CallbackId id = 0;
  uint32_t correlation = 0;
  After after;
  OpenCall* outer = nullptr;
};

thread_local OpenCall* innermost_call = nullptr;

struct Subscription {
  Guard& guard;
  CUpti_SubscriberHandle handle;
  decltype(&cuptiUnsubscribe) end;
};

std::atomic<Subscription*> subscription{nullptr};
bool may_do_without = false;
Adoption* late_adoption = nullptr;

void on_driver_call(Guard& guard, CUpti_CallbackId id, const CUpti_CallbackData& data) {
  const Hook* hook = find_hook(id);
  if (!hook) return;
  if (data.callbackSite == CUPTI_API_ENTER) {
    if (calls_being_handled > 0 && !innermost_call) return;  // By a wrapper.
    if (!data.functionParams && id != CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize) return;
    const Call call = hook->decode(data.functionParams ? data.functionParams : &data);
    // symbolName is valid for kernel launches only, and is not to be trusted without a context.
    const Launch* launch = std::get_if<Launch>(&call);
    const char* kernel = launch && !launch->is_graph && data.context ? data.symbolName : nullptr;
    // CUPTI's manual calls driver calls in a callback unsupported. Where the wrappers do the main
    // work, a call that has passed them by therefore gets the fewest that still name a launch.
    const CallSite site{hook->name, data.context, kernel, nullptr, !may_do_without};
    if (late_adoption) late_adoption->before(site, call);
    if (After after = guard.begin(site, call)) {
      innermost_call = new OpenCall{id, data.correlationId, std::move(after), innermost_call};
      ++calls_being_handled;
    }
  } else if (innermost_call && innermost_call->id == id &&
             innermost_call->correlation == data.correlationId) {
    const std::unique_ptr<OpenCall> call(innermost_call);
    innermost_call = call->outer;
    --calls_being_handled;
    auto* result = static_cast<CUresult*>(data.functionReturnValue);
    const CUresult replacement = call->after(*result);
    if (replacement != *result) *result = replacement;
  }
}

// No driver call may be made from these.
void on_resource(Guard& guard, CUpti_CallbackId id, const CUpti_ResourceData& data) {
  if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) guard.context_ends(data.context);
  if (id == CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING) guard.code_unloads();
}

void CUPTIAPI on_callback(void* user_data, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                          const void* data) {
  if (domain == kStateDomain && id == kFatalError) {
    const char* message = static_cast<const StateData*>(data)->message;
    if (!subscription.exchange(nullptr) || !may_do_without) {
      return give_up(message ? message : "CUPTI shut itself down");
    }
    return through_gate([&] { static_cast<Guard*>(user_data)->lose_cupti("it shut itself down"); });
  }
  through_gate([&] {
    Guard& guard = *static_cast<Guard*>(user_data);
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API) {
      on_driver_call(guard, id, *static_cast<const CUpti_CallbackData*>(data));
    } else if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
      on_resource(guard, id, *static_cast<const CUpti_ResourceData*>(data));
    }
  });
}

struct Cupti {
  decltype(&cuptiSubscribe) subscribe = nullptr;
  decltype(&cuptiUnsubscribe) unsubscribe = nullptr;
  decltype(&cuptiEnableCallback) enable = nullptr;

  /// The library is never closed again: that is known to crash.
  bool load(const std::string& path) {
    void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
    if (!library) return false;
    subscribe = reinterpret_cast<decltype(subscribe)>(dlsym(library, "cuptiSubscribe"));
    unsubscribe = reinterpret_cast<decltype(unsubscribe)>(dlsym(library, "cuptiUnsubscribe"));
    enable = reinterpret_cast<decltype(enable)>(dlsym(library, "cuptiEnableCallback"));
    return subscribe && unsubscribe && enable;
  }
};

std::string explain(CUptiResult result, const std::string& path) {
  std::string refusal = path + " refused with error " + std::to_string(result);
  switch (result) {
    case CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED:
      return refusal + ": a profiler or debugger already holds CUPTI";
    case CUPTI_ERROR_NOT_INITIALIZED:
      return refusal + ": this CUPTI is probably newer than the driver";
    default: return refusal;
  }
}

CUptiResult enable_callbacks(const Cupti& cupti, CUpti_SubscriberHandle subscriber) {
  for (const Hook& hook : hook_table()) {
    const CUptiResult result =
        cupti.enable(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, hook.callback_id);
    // Ids are handed out in order. One that came after CUDA 12.0 may be unknown to this CUPTI.
    const bool may_be_unknown = hook.callback_id > CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz;
    if (result != CUPTI_SUCCESS && !may_be_unknown) return result;
  }
  cupti.enable(1, subscriber, kStateDomain, kFatalError);
  cupti.enable(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING);
  return cupti.enable(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE,
                      CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
}

}  // namespace

void subscribe_to_cupti(Guard& guard, const std::string& library, int driver_version,
                        bool is_optional, Adoption* adoption) {
  late_adoption = adoption;
  may_do_without = is_optional;
  std::string problem = library.empty() ? "no libcupti.so that suits this driver was found; get "
                                          "one with pip install 'cudaguard[cu" +
                                              std::string(driver_version >= 13000 ? "13" : "12") +
                                              "]', or name one with "
                                              "CUDAGUARD_OPTIONS=cupti=PATH"
                                        : "CUPTI cannot be loaded from " + library;
  for (const std::string& path :
       library.empty() ? cupti_candidates(driver_version) : std::vector{library}) {
    Cupti cupti;
    if (!cupti.load(path)) continue;
    CUpti_SubscriberHandle subscriber = nullptr;
    CUptiResult result = cupti.subscribe(&subscriber, on_callback, &guard);
    if (result == CUPTI_SUCCESS) {
      result = enable_callbacks(cupti, subscriber);
      if (result == CUPTI_SUCCESS) {
        subscription = new Subscription{guard, subscriber, cupti.unsubscribe};
        guard.gain_cupti();
        return;
      }
      cupti.unsubscribe(subscriber);
    }
    problem = explain(result, path);
    if (result != CUPTI_ERROR_NOT_INITIALIZED) break;  // Only then can an older one do better.
  }
  if (!is_optional) throw std::runtime_error(problem);
  guard.lose_cupti(problem);
}

void give_up_cupti() {
  const std::unique_ptr<Subscription> held(may_do_without ? subscription.exchange(nullptr)
                                                          : nullptr);
  if (!held) return;
  held->end(held->handle);
  held->guard.lose_cupti("a profiler asked for it");
}

}  // namespace cudaguard
