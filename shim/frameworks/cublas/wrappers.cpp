#include "shim/frameworks/cublas/wrappers.hpp"

#include <dlfcn.h>
#include <link.h>

#include "shim/base/gate.hpp"
#include "shim/frameworks/cublas/gemm_decoders.hpp"
#include "shim/frameworks/cublas/matmul_decoder.hpp"

namespace cudaguard::cublas {
namespace {

constexpr size_t kMostLibraries = 4;

using Bindings = std::array<std::atomic<const Function*>, kMostLibraries>;

/// Only the outermost call is the program's: cuBLAS calls cuBLASLt, and so may another tool's
/// wrapper.
thread_local bool is_inside_cublas = false;

// A thread may be cancelled inside cuBLAS, and our unwinder is not the process's. So whatever
// catches or destroys is kept out of the frames that stay on the stack during the call.

template <auto Decode, class... Arguments>
[[gnu::noinline]] void begin_call(Operands& check, const Function& function,
                                  Arguments... arguments) noexcept {
  through_gate([&] {
    constexpr size_t kUsualOperands = 6;
    LibraryCall call{function.name};
    call.operands.reserve(kUsualOperands);
    Decode(call, function, arguments...);
    check.begin(call);
  });
}

[[gnu::noinline]] void end_call(Operands& check, Status status) noexcept {
  through_gate([&] { check.end(status == kSuccess); });
}

template <auto Decode, class... Arguments>
[[gnu::noinline]] Status pass_on(const Function& function, Arguments... arguments) {
  auto* real = reinterpret_cast<Status (*)(Arguments...)>(function.address);
  Operands* check = check_of_wrappers;
  if (!check || is_inside_cublas) return real(arguments...);
  is_inside_cublas = true;
  begin_call<Decode>(*check, function, arguments...);
  const Status status = real(arguments...);
  end_call(*check, status);
  is_inside_cublas = false;
  return status;
}

struct Row {
  const char* name;
  Type type;
  Bindings* bindings;
  std::array<void*, kMostLibraries> wrappers;
};

template <int Number, auto Decode>
struct Wrappers;

template <int Number, class... Arguments,
          void (*Decode)(LibraryCall&, const Function&, Arguments...)>
struct Wrappers<Number, Decode> {
  static inline Bindings bindings{};

  template <size_t Library>
  static Status call(Arguments... arguments) {
    return pass_on<Decode>(*bindings[Library], arguments...);
  }

  static Row row(const char* name, Type type) {
    return [&]<size_t... Library>(std::index_sequence<Library...>) {
      return Row{name, type, &bindings, {reinterpret_cast<void*>(&call<Library>)...}};
    }
    (std::make_index_sequence<kMostLibraries>());
  }
};

#define ROW(name, decoder, type) Wrappers<__COUNTER__, &decoder>::row(name, type)
#define ROWS(name, decoder, type) \
  ROW(name, decoder<int>, type), ROW(name "_64", decoder<int64_t>, type)

const Row* find_row(std::string_view name) {
  static const std::array rows = {
      ROWS("cublasSgemm_v2", plain, kReal32),
      ROWS("cublasDgemm_v2", plain, kReal64),
      ROWS("cublasCgemm_v2", plain, kComplex32),
      ROWS("cublasZgemm_v2", plain, kComplex64),
      ROWS("cublasHgemm", plain, kReal16),
      ROWS("cublasCgemm3m", plain, kComplex32),
      ROWS("cublasZgemm3m", plain, kComplex64),
      ROWS("cublasSgemmEx", mixed, kReal32),
      ROWS("cublasCgemmEx", mixed, kComplex32),
      ROWS("cublasCgemm3mEx", mixed, kComplex32),
      ROWS("cublasGemmEx", plain_ex, kNoType),
      ROWS("cublasSgemmStridedBatched", strided, kReal32),
      ROWS("cublasDgemmStridedBatched", strided, kReal64),
      ROWS("cublasCgemmStridedBatched", strided, kComplex32),
      ROWS("cublasZgemmStridedBatched", strided, kComplex64),
      ROWS("cublasHgemmStridedBatched", strided, kReal16),
      ROWS("cublasCgemm3mStridedBatched", strided, kComplex32),
      ROWS("cublasGemmStridedBatchedEx", strided_ex, kNoType),
      ROWS("cublasSgemmBatched", batched, kReal32),
      ROWS("cublasDgemmBatched", batched, kReal64),
      ROWS("cublasCgemmBatched", batched, kComplex32),
      ROWS("cublasZgemmBatched", batched, kComplex64),
      ROWS("cublasHgemmBatched", batched, kReal16),
      ROWS("cublasCgemm3mBatched", batched, kComplex32),
      ROWS("cublasGemmBatchedEx", batched_ex, kNoType),
      ROWS("cublasSgemmGroupedBatched", grouped, kReal32),
      ROWS("cublasDgemmGroupedBatched", grouped, kReal64),
      ROWS("cublasGemmGroupedBatchedEx", grouped_ex, kNoType),
      ROW("cublasLtMatmul", matmul, kNoType),
  };
  const auto found = std::ranges::find_if(rows, [&](const Row& row) { return name == row.name; });
  return found == rows.end() ? nullptr : &*found;
}

#undef ROWS
#undef ROW

/// Empty unless the library has the queries that the decoder needs. An executable does not count,
/// since the address may then be that of a stub, which would lead back to the wrapper.
std::optional<Function> find_function(const Row& row, void* address) {
  Dl_info place{};
  link_map* module = nullptr;
  if (dladdr1(address, &place, reinterpret_cast<void**>(&module), RTLD_DL_LINKMAP) == 0 ||
      module->l_name[0] == '\0')
    return std::nullopt;
  void* library = dlopen(module->l_name, RTLD_LAZY | RTLD_NOLOAD);
  if (!library) return std::nullopt;
  const auto bind = [&]<class Query>(Query*& query, const char* name) {
    query = reinterpret_cast<Query*>(dlsym(library, name));
    return query != nullptr;
  };
  Function function{row.name, row.type, address};
  if (std::string_view(row.name).starts_with("cublasLt")
          ? bind(function.get_of_layout, "cublasLtMatrixLayoutGetAttribute") &&
                bind(function.get_of_matmul, "cublasLtMatmulDescGetAttribute")
          : bind(function.get_stream, "cublasGetStream_v2") &&
                bind(function.get_pointer_mode, "cublasGetPointerMode_v2"))
    return function;
  dlclose(library);
  return std::nullopt;
}

}  // namespace

bool has_wrapper(std::string_view name) {
  return name.starts_with("cublas") && find_row(name) != nullptr;
}

void* wrapper_for(std::string_view name, void* address) {
  const Row& row = *find_row(name);
  if (std::ranges::count(row.wrappers, address) != 0) return address;
  for (size_t i = 0; i < kMostLibraries; ++i) {
    std::atomic<const Function*>& binding = (*row.bindings)[i];
    const Function* bound = binding;
    if (!bound) {
      const std::optional<Function> function = find_function(row, address);
      if (!function) return nullptr;
      auto made = std::make_unique<const Function>(*function);
      if (binding.compare_exchange_strong(bound, made.get())) bound = made.release();
    }
    if (bound->address == address) return row.wrappers[i];
  }
  return nullptr;
}

}  // namespace cudaguard::cublas
