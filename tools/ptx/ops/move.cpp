// Moves between registers, and conversions between address spaces.
#include <chrono>

#include "tools/ptx/ops/lanewise.hpp"

namespace cudaguard::ptx {
namespace {

using U = uint64_t;

Handler add_offset() {
  return lanewise<U>([](const Instruction& in, U a) { return a + in.offset; });
}

void run_pack(Warp& warp, const Instruction& in, Mask lanes) {
  const int parts = in.operand_count - 1;
  const int bits = in.type.bits / parts;
  assign(warp.write(in.operands[0]), lanes, [&](int lane) {
    U whole = 0;
    for (int i = 0; i < parts; ++i) {
      whole |= (warp.read(in.source(i))[lane] & low_bits(bits)) << (i * bits);
    }
    return whole;
  });
}

void run_unpack(Warp& warp, const Instruction& in, Mask lanes) {
  const int bits = in.type.bits / in.destination_count;
  const Row whole = warp.read(in.source(0));
  for (int i = 0; i < in.destination_count; ++i) {
    assign(warp.write(in.operands[i]), lanes, [&](int lane) { return whole[lane] >> (i * bits); });
  }
}

/// The clock runs at 1 GHz, so that cycles and nanoseconds agree.
void run_clock(Warp& warp, const Instruction& in, Mask lanes) {
  const U now =
      std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
  assign(warp.write(in.operands[0]), lanes, [&](int /*lane*/) { return now >> in.mode; });
}

void move(Decoder& d) {
  const Type type = d.take_type();
  const size_t destinations = d.destinations();
  const Term& source = d.peek();
  if (destinations == 0) d.unsupported();
  if (source.name.starts_with("%clock") || source.name.starts_with("%globaltimer")) {
    d.out.mode = d.next().name.ends_with("_hi") ? 32 : 0;
    d.out.role = Role::kUnpredictable;
    d.out.run = run_clock;
    d.out.polls = true;
  } else if (type == kPred) {
    d.add_source(d.next(), type);
    d.out.run = [](Warp& warp, const Instruction& in, Mask lanes) {
      warp.set_predicate(in.operands[0], lanes, warp.predicate(in.source(0)));
    };
  } else if (destinations > 1) {
    d.add_source(d.next(), type);
    d.out.run = run_unpack;
  } else if (source.kind == Term::kName) {
    d.address(d.next());
    d.out.run = add_offset();
  } else if (const size_t parts = d.sources(type); parts > 0) {
    d.out.run = parts == 1 ? add_offset() : run_pack;
  }
}

void convert_address(Decoder& d) {
  const bool from_generic = d.take("to");
  d.take_space();
  d.take_type();
  d.add_destination(d.next());
  const Term& source = d.next();
  if (source.kind == Term::kNumber) {
    d.add_source(source, kB64);
  } else {
    d.address(source);
  }
  const U window = window_of(d.out.space);
  d.out.offset = static_cast<int64_t>(d.out.offset + (from_generic ? -window : window));
  d.out.run = add_offset();
}

void is_in_space(Decoder& d) {
  d.take_space();
  d.operands({kB64});
  d.out.run = [](Warp& warp, const Instruction& in, Mask lanes) {
    Mask result = 0;
    for_each_lane(lanes, [&](int lane) {
      result |= Mask{space_of_generic(warp.read(in.source(0))[lane]) == in.space} << lane;
    });
    warp.set_predicate(in.operands[0], lanes, result);
  };
}

constexpr auto kOpcodes = std::to_array<Opcode>({
    {"mov", Role::kMove, move},
    {"cvta", Role::kMove, convert_address},
    {"isspacep", Role::kCompute, is_in_space},
});

}  // namespace

std::span<const Opcode> move_opcodes() { return kOpcodes; }

}  // namespace cudaguard::ptx
