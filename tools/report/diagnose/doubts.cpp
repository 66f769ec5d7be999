#include "tools/report/diagnose/doubts.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "common/format/signature.hpp"
#include "tools/report/diagnose/arguments.hpp"
#include "tools/report/diagnose/pointer_verdicts.hpp"
#include "tools/report/diagnose/sticky_errors.hpp"
#include "tools/report/diagnose/wording.hpp"

#include "common/device_layout.hpp"

namespace cudaguard::report {
namespace {

constexpr size_t kMostDoubts = 2;

/// No count or size comes near the addresses that Linux gives to mappings.
bool looks_like_an_address(uint64_t word) { return word >> 44 != 0 && word >> 48 == 0; }

class Doubts {
 public:
  Doubts(const Evidence& evidence, const Operation& launch) : evidence_(evidence), launch_(launch) {
    const std::vector<Argument>& arguments = *launch.arguments;
    for (size_t i = 0; i < arguments.size(); ++i) {
      for (const Pointer& pointer : arguments[i].pointers)
        of_pointer(label_of(i, arguments[i], pointer), pointer);
      if (arguments[i].pointers.empty()) of_number(i, arguments[i]);
    }
  }

  /// The weightier first.
  std::vector<std::string> list() const {
    std::vector<std::string> all = strong_;
    all.insert(all.end(), weak_.begin(), weak_.end());
    all.resize(std::min(all.size(), kMostDoubts));
    return all;
  }

 private:
  void of_pointer(const std::string& label, const Pointer& pointer) {
    if (pointer.target == Target::kNull) {
      weak_.push_back(label +
                      " is zero, which is a defect only if the kernel uses it as a pointer");
    } else if (pointer.target == Target::kUnknown) {
      strong_.push_back(label + " " + judge_pointer(pointer, launch_.record.device).what);
    } else if (pointer.target == Target::kEndOfLive && pointer.address % kDevicePage == 0) {
      weak_.push_back(label + " " + judge_pointer(pointer, launch_.record.device).what);
    } else if (pointer.target == Target::kFreed) {
      strong_.push_back(label + " " + judge_pointer(pointer, launch_.record.device).what +
                        ", whose memory is still mapped");
    } else if (pointer.target == Target::kHost &&
               !evidence_.host_pointers_are_legal(launch_.record)) {
      weak_.push_back(label + " is the address of " + describe(*pointer.buffer) +
                      ", which may be left over in an unused part of the struct");
    } else if (pointer.target == Target::kLive) {
      if (was_freed_under_the_launch(*pointer.buffer))
        strong_.push_back(label +
                          " points into a buffer that was freed before the launch was seen to end");
      if (pointer.tensor_map && pointer.tensor_map->excess != 0)
        strong_.push_back(label + " " + judge_pointer(pointer, launch_.record.device).what +
                          ", though not far enough to fault");
      of_contents(label, *pointer.buffer);
    }
  }

  /// An unmapping waits for nothing, and a stream-ordered free only for its own stream.
  bool was_freed_under_the_launch(const Buffer& buffer) const {
    const log::BufferRecord* record = evidence_.live_at(buffer.address, launch_.record);
    if (!buffer.freed_since || !record) return false;
    const auto is_ordered_free = [&](const log::Operation& one) {
      return one.record.sequence == record->freed && one.record.stream == launch_.record.stream;
    };
    return record->kind == log::BufferKind::kMapped ||
           (record->kind == log::BufferKind::kPool &&
            std::ranges::none_of(evidence_.process.operations, is_ordered_free));
  }

  /// A struct that was copied to the device may hold pointers that the kernel never follows.
  void of_contents(const std::string& label, const Buffer& buffer) {
    for (const Use& use : evidence_.incident.uses) {
      if (use.record.buffer != buffer.record->allocated ||
          use.record.operation.sequence != launch_.record.sequence)
        continue;
      const std::string_view bytes = use.before;
      for (size_t at = 0; at + kWord <= bytes.size() && words_left_ > 0; at += kWord) {
        Pointer stored{.address = log::from_bytes<uint64_t>(bytes.substr(at)), .declared = true};
        if (!looks_like_an_address(stored.address)) continue;
        --words_left_;
        evidence_.classify(stored, launch_.record);
        const bool is_bad =
            stored.target == Target::kFreed || stored.target == Target::kOtherDevice ||
            (stored.target == Target::kHost && !evidence_.host_pointers_are_legal(launch_.record));
        if (!is_bad) continue;
        return strong_.push_back(fmt::format("the word at byte {} of the buffer of {} {}", at,
                                             label,
                                             judge_pointer(stored, launch_.record.device).what));
      }
    }
  }

  /// A word without a type may be anything, and programs also pass addresses as integers.
  void of_number(size_t index, const Argument& argument) {
    if (argument.is_aggregate || argument.bytes.size() != kWord) return;
    const auto word = log::from_bytes<uint64_t>(argument.bytes);
    const bool is_address = looks_like_an_address(word) &&
                            (argument.type.empty() ||
                             log::is_integer(log::scalar_spelled(log::unqualified(argument.type))));
    if (!is_address && !(argument.type.empty() && word >= kNullRange)) return;
    (is_address ? strong_ : weak_)
        .push_back(fmt::format("argument {} is {:#x}, which as a pointer lies in no known buffer",
                               index + 1, word));
  }

  const Evidence& evidence_;
  const Operation& launch_;
  std::vector<std::string> strong_;
  std::vector<std::string> weak_;
  size_t words_left_ = 1024;  ///< Each is looked up in all the incident's buffers.
};

/// Empty unless some argument is a struct whose members are not known.
std::string blind_spot(const std::vector<Argument>& arguments) {
  const auto opaque = std::ranges::find_if(arguments, [](const Argument& one) {
    return one.is_aggregate && !one.layout_known && one.size >= kWord;
  });
  if (opaque == arguments.end()) return {};
  return fmt::format(". A null or wild pointer inside argument {} would go unseen, since {}",
                     opaque - arguments.begin() + 1,
                     opaque->is_librarys ? "it is a library's struct whose members are not known"
                                         : "without -g its members are not known");
}

}  // namespace

std::string doubts_about(const Evidence& evidence, const Operation& launch) {
  if (launch.is_graph())
    return launch.is_node() ? ". What this node runs is not known"
                            : ". The launch is a whole graph; its node is not known";
  if (!launch.arguments) return ". Its arguments were not recorded";
  const std::vector<std::string> doubts = evidence.incident.record.error == kIllegalAddress
                                              ? Doubts(evidence, launch).list()
                                              : std::vector<std::string>();
  if (!doubts.empty())
    return fmt::format(". The cause is not known, but {}", fmt::join(doubts, "; and "));
  const std::string unseen = blind_spot(*launch.arguments);
  return unseen.empty() ? ". No argument looks wrong" : unseen;
}

}  // namespace cudaguard::report
