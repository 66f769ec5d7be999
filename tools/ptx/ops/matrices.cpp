// The warp's matrix instructions: mma, wmma, ldmatrix, stmatrix and movmatrix.
#include "tools/ptx/ops/matrices.hpp"

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "tools/ptx/ops/floats.hpp"

namespace cudaguard::ptx {
namespace {

using Place = Fragment::Place;

constexpr uint32_t kMostLines = 32;
constexpr uint32_t kMostColumns = 256;
constexpr uint32_t kLongestRow = 256;
constexpr Type kHalf{Type::kFloat, 16};
constexpr Type kBrainHalf{Type::kBrainFloat, 16};

// ---- Elements

uint64_t bits_at(const Warp& warp, const Instruction& in, const Fragment& of, const Place& place) {
  return warp.read(in.lists->inputs[place.slot])[place.lane] >> place.shift & low_bits(of.bits);
}

/// A register's elements must come lowest first.
void put_bits(Warp& warp, const Instruction& in, const Fragment& of, const Place& place,
              uint64_t bits) {
  uint64_t& whole = warp.write(in.lists->results[place.slot])[place.lane];
  whole = (whole & low_bits(place.shift)) | (bits & low_bits(of.bits)) << place.shift;
}

/// It has no infinity, and one NaN for each sign.
double from_e4m3(uint64_t bits) {
  constexpr double kToItsBias = 256;
  if ((bits & 0x7f) == 0x7f) return NAN;
  return widen((bits & 0x80) << 8 | (bits & 0x7f) << 7, kHalf) * kToItsBias;
}

double value_of(const Fragment& of, uint64_t bits) {
  constexpr uint64_t kBeyondTensorFloat = low_bits(13);
  switch (of.format) {
    case Fragment::kUnsigned: return static_cast<double>(bits);
    case Fragment::kSigned:
      return static_cast<double>(static_cast<int64_t>(extend(bits, of.bits, true)));
    case Fragment::kBrainFloat: return widen(bits, kBrainHalf);
    case Fragment::kTensorFloat: return from_register<float>(bits & ~kBeyondTensorFloat);
    case Fragment::kE4M3: return from_e4m3(bits);
    case Fragment::kE5M2: return widen(bits << 8, kHalf);
    case Fragment::kFloat: break;
  }
  if (of.bits == 16) return widen(bits, kHalf);
  return of.bits == 32 ? from_register<float>(bits) : from_register<double>(bits);
}

uint64_t bits_of(const Fragment& of, double value, bool saturates) {
  if (of.format == Fragment::kSigned)
    return static_cast<int64_t>(saturates ? std::clamp<double>(value, INT32_MIN, INT32_MAX)
                                          : value);
  if (of.bits == 16) return narrow(value, kHalf);
  return of.bits == 32 ? to_register(canonical(static_cast<float>(value))) : to_register(value);
}

// ---- Running

enum Product : uint32_t { kOrdinary, kExclusiveOr };

/// The fragments are D, A, B and C. PTX leaves the order and the rounding of the sum open.
void multiply(Warp& warp, const Instruction& in, Mask /*lanes*/) {
  const auto& [result, left, right, addend] = in.lists->fragments;
  const auto matrix_of = [&](const Fragment& fragment) {
    std::vector<double> matrix(size_t{fragment.lines} * fragment.columns);
    fragment.for_each_element([&](const Place& place) {
      matrix[place.line * fragment.columns + place.column] =
          value_of(fragment, bits_at(warp, in, fragment, place));
    });
    return matrix;
  };
  const std::vector<double> a = matrix_of(left);
  const std::vector<double> b = matrix_of(right);
  const std::vector<double> c = matrix_of(addend);
  const size_t depth = left.columns;
  const Fragment& d = result;
  d.for_each_element([&](const Place& place) {
    double sum = c[place.line * d.columns + place.column];
    for (size_t k = 0; k < depth; ++k) {
      const double x = a[place.line * depth + k];
      const double y = b[place.column * depth + k];
      if (in.mode == kExclusiveOr) {
        sum += x != y ? 1 : 0;
      } else {
        sum = d.bits == 64 ? std::fma(x, y, sum) : sum + x * y;
      }
    }
    put_bits(warp, in, d, place, bits_of(d, sum, in.saturates));
  });
}

/// With room to read a whole word at any element.
using Rows = std::array<std::array<std::byte, kLongestRow + sizeof(uint64_t)>, kWarpSize>;

void move_rows(Warp& warp, const Instruction& in, Mask lanes, Rows& rows, bool writes) {
  const uint32_t piece = in.mode;
  for_each_lane(lanes & lanes_with_rows(in), [&](int lane) {
    const uint64_t start = row_address(warp, in, lane);
    for (uint32_t at = 0; at < moved_fragment(in).row_bytes(); at += piece) {
      std::byte* memory = warp.locate({lane, in.space, start + at, piece, writes});
      std::memcpy(writes ? memory : &rows[lane][at], writes ? &rows[lane][at] : memory, piece);
    }
  });
}

void load(Warp& warp, const Instruction& in, Mask lanes) {
  const Fragment& fragment = moved_fragment(in);
  Rows rows{};
  move_rows(warp, in, lanes, rows, false);
  fragment.for_each_element([&](const Place& place) {
    const uint32_t bit = fragment.bit_of(place);
    uint64_t word = 0;
    std::memcpy(&word, &rows[fragment.row_of(place)][bit / 8], sizeof word);
    put_bits(warp, in, fragment, place, word >> bit % 8);
  });
}

/// Only elements of whole bytes can be stored.
void store(Warp& warp, const Instruction& in, Mask lanes) {
  const Fragment& fragment = moved_fragment(in);
  Rows rows{};
  fragment.for_each_element([&](const Place& place) {
    const uint64_t bits = bits_at(warp, in, fragment, place);
    std::memcpy(&rows[fragment.row_of(place)][fragment.bit_of(place) / 8], &bits,
                fragment.bits / 8);
  });
  move_rows(warp, in, lanes, rows, true);
}

void transpose(Warp& warp, const Instruction& in, Mask lanes) {
  const Row before = warp.read(in.source(0));
  const auto element = [&](int line, int column) {
    return before[4 * line + column / 2] >> 16 * (column % 2) & low_bits(16);
  };
  assign(warp.write(in.operands[0]), lanes, [&](int lane) {
    return element(lane % 4 * 2, lane / 4) | element(lane % 4 * 2 + 1, lane / 4) << 16;
  });
}

/// Runs `inner` once all lanes have come.
void run_together(Warp& warp, const Instruction& /*in*/, Mask lanes) {
  for_each_lane(lanes, [&](int lane) { warp.members[lane] = kAllLanes; });
  warp.wait_for_members(lanes);
}

// ---- Decoding

void together(Decoder& d, Handler work) {
  d.ignore({"sync", "aligned"});
  d.out.flow = Flow::kControl;
  d.out.run = run_together;
  d.out.inner = work;
}

struct Shape {
  uint32_t m = 0;
  uint32_t n = 0;
  uint32_t k = 0;
};

Shape take_shape(Decoder& d) {
  Shape shape;
  d.take_first([&](std::string_view modifier) {
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): three digits fit.
    return std::sscanf(std::string(modifier).c_str(), "m%3un%3uk%3u", &shape.m, &shape.n,
                       &shape.k) == 3;
  });
  if (shape.m > kMostLines || shape.n > kMostLines || shape.k > kMostColumns) d.unsupported();
  return shape;
}

/// Has only a format and a width, and neither if no type is left.
Fragment take_element(Decoder& d) {
  using enum Fragment::Format;
  constexpr auto kElements = std::to_array<std::pair<std::string_view, Fragment>>({
      {"f16", {kFloat, 16}},
      {"f32", {kFloat, 32}},
      {"f64", {kFloat, 64}},
      {"bf16", {kBrainFloat, 16}},
      {"tf32", {kTensorFloat, 32}},
      {"e4m3", {kE4M3, 8}},
      {"e5m2", {kE5M2, 8}},
      {"s32", {kSigned, 32}},
      {"s8", {kSigned, 8}},
      {"u8", {kUnsigned, 8}},
      {"s4", {kSigned, 4}},
      {"u4", {kUnsigned, 4}},
      {"b1", {kUnsigned, 1}},
  });
  Fragment found;
  d.take_first([&](std::string_view modifier) {
    for (const auto& [name, element] : kElements) found = name == modifier ? element : found;
    return found.bits != 0;
  });
  return found;
}

enum Part : uint32_t { kLeft, kRight, kSum };

/// Takes the next operand as its registers.
Fragment take_fragment(Decoder& d, Fragment fragment, Shape shape, Part part, bool is_result) {
  if (fragment.bits == 0) d.unsupported();
  fragment.lines = part == kRight ? shape.n : shape.m;
  fragment.columns = part == kSum ? shape.n : shape.k;
  fragment.run = part == kSum ? 2 : fragment.per_register();
  fragment.first_slot = is_result ? 0 : d.lists().inputs.size();
  const bool is_wide_float = fragment.format == Fragment::kFloat && fragment.bits >= 32;
  const Type type{is_wide_float ? Type::kFloat : Type::kBits,
                  static_cast<uint8_t>(std::max(fragment.bits, 32U))};
  fragment.slots = is_result ? d.listed_results() : d.listed_inputs(type);
  const uint32_t elements = fragment.lines * fragment.columns;
  if (elements == 0 || fragment.slots == 0 || fragment.lines % Fragment::kTileLines != 0 ||
      fragment.columns % (Fragment::kLanesPerLine * fragment.run) != 0 ||
      fragment.slots * fragment.per_register() * kWarpSize % elements != 0)
    d.unsupported();
  return fragment;
}

void decode_product(Decoder& d) {
  const Shape shape = take_shape(d);
  // The layouts of wmma's factors matter only when they are loaded.
  d.ignore({"row", "col", "row", "col", "rn", "and", "popc"});
  d.out.mode = d.take("xor") ? kExclusiveOr : kOrdinary;
  std::array types = {take_element(d), take_element(d), take_element(d), take_element(d)};
  const Fragment half{Fragment::kFloat, 16};
  if (d.name() == "wmma" && types[2].bits == 0) types = {types[0], half, half, types[1]};
  d.out.saturates = types[0].format == Fragment::kSigned && d.take("satfinite");
  d.lists().fragments = {take_fragment(d, types[0], shape, kSum, true),
                         take_fragment(d, types[1], shape, kLeft, false),
                         take_fragment(d, types[2], shape, kRight, false),
                         take_fragment(d, types[3], shape, kSum, false)};
  together(d, multiply);
}

/// A sparse or scaled product, or one of types that the executor lacks, has unknown results.
void product(Decoder& d) { d.decode_or_leave_out(decode_product); }

/// CUDA asks for 16 bytes or more. This is what the code that ptxas makes of it really needs.
uint32_t alignment_of_rows(const Fragment& fragment, Part part, Space space) {
  const bool is_half = fragment.format == Fragment::kFloat && fragment.bits == 16;
  if (is_half && part != kSum && space == Space::kShared) return 16;
  return fragment.bits <= 8 ? 1 : std::max(fragment.bits / 8, 4U);
}

void wmma(Decoder& d) {
  if (d.take("mma")) return product(d);
  const bool loads = d.require_one_of({"load", "store"}) == 0;
  const auto part =
      static_cast<Part>(std::min<uint32_t>(d.require_one_of({"a", "b", "c", "d"}), kSum));
  const bool is_by_column = d.require_one_of({"row", "col"}) == 1;
  const Shape shape = take_shape(d);
  d.take_space();
  if (!loads) d.address(d.next());
  Fragment& fragment = d.lists().fragments[0];
  fragment = take_fragment(d, take_element(d), shape, part, loads);
  fragment.is_transposed = is_by_column != (part == kRight);
  if (loads) d.address(d.next());
  if (fragment.rows() > kWarpSize || fragment.row_bytes() > kLongestRow) d.unsupported();
  if (d.terms_left() > 0) {
    d.add_source(d.next(), kB32);
  } else {
    d.add_source(d.builder.linker().constant(8 * fragment.row_bytes() / fragment.bits));
  }
  d.out.role = loads ? Role::kMatrixLoad : Role::kMatrixStore;
  d.out.mode = alignment_of_rows(fragment, part, d.out.space);
  together(d, loads ? load : store);
}

/// Whatever the shape, each register goes with 8 rows of 16 bytes, each at one lane's address.
void shared_matrices(Decoder& d) {
  constexpr uint32_t kRowBytes = 16;
  constexpr uint32_t kSide = Fragment::kTileLines;
  const bool loads = d.out.role == Role::kMatrixLoad;
  const bool is_transposed = d.take("trans");
  d.take_space();
  d.require_one_of({"x1", "x2", "x4"});
  if (!loads) d.address(d.next());
  const uint32_t slots = loads ? d.listed_results() : d.listed_inputs(kB32);
  if (loads) d.address(d.next());
  if (slots == 0 || slots * kSide > kWarpSize) d.unsupported();
  d.add_source(d.builder.linker().constant(0));
  d.lists().fragments[0] = {.bits = 16,
                            .lines = is_transposed ? kSide : slots * kSide,
                            .columns = is_transposed ? slots * kSide : kSide,
                            .run = 2,
                            .slots = slots,
                            .is_transposed = is_transposed};
  d.out.mode = kRowBytes;
  if (!d.take("m8n8") || !d.take("b16")) return d.leave_out();
  d.lists().layout_is_prescribed = true;
  together(d, loads ? load : store);
}

void move_matrix(Decoder& d) {
  if (!d.take("m8n8") || !d.take("trans") || !d.take("b16")) d.unsupported();
  d.operands({kB32});
  together(d, transpose);
}

constexpr auto kOpcodes = std::to_array<Opcode>({
    {"mma", Role::kOpaque, product},
    {"wmma", Role::kOpaque, wmma},
    {"ldmatrix", Role::kMatrixLoad, shared_matrices},
    {"stmatrix", Role::kMatrixStore, shared_matrices},
    {"movmatrix", Role::kExchange, move_matrix},
});

}  // namespace

std::span<const Opcode> matrix_opcodes() { return kOpcodes; }

}  // namespace cudaguard::ptx
