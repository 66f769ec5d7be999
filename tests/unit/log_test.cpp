#include <gmock/gmock.h>

#include <thread>

#include "shim/log/dictionary.hpp"
#include "tests/unit/scratch.hpp"
#include "tools/report/diagnose/diagnose.hpp"

namespace cudaguard::log {
namespace {

using Priority = RecordWriter::Priority;

Operation operation(Sequence sequence, size_t argument_bytes = 24) {
  return {{.sequence = sequence, .type = OperationType::kLaunch, .state = OperationState::kEntered},
          std::string(argument_bytes, 'a')};
}

void* add_note(ScratchLog& log, const std::string& text, Priority priority = Priority::kOrdinary) {
  return log.writer.append(RecordView::of(NoteRecord{}, text), priority);
}

TEST(Log, TheRingKeepsTheNewestOperationsWithoutGaps) {
  ScratchLog log;
  for (Sequence sequence = 1; sequence <= 50'000; ++sequence)
    log.writer.add_operation(operation(sequence));
  const size_t size = log.bytes().size();
  for (Sequence sequence = 50'001; sequence <= 200'000; ++sequence) {
    log.writer.add_operation(operation(sequence, sequence % 5000 == 0 ? 32764 : 24));
  }
  const std::vector<Operation> kept = log.read().operations;
  EXPECT_EQ(log.bytes().size(), size);
  ASSERT_GT(kept.size(), 5000);
  EXPECT_EQ(kept.front().record.sequence, 200'001 - kept.size());
  EXPECT_EQ(kept.back().tail.size(), 32764);
  EXPECT_EQ(log.writer.operations_before(199'000, 3).front().record.sequence, 198'997);
}

TEST(Log, AnUpdateNeverHitsTheOperationThatTookItsPlace) {
  ScratchLog log;
  const auto evicted = log.writer.add_operation(operation(1));
  for (Sequence sequence = 2; sequence < 30'000; ++sequence)
    log.writer.add_operation(operation(sequence));
  const auto recent = log.writer.add_operation(operation(30'000));
  log.writer.update_operation(evicted, OperationState::kFailed, 700);
  log.writer.update_operation(recent, OperationState::kFailed, 710);
  for (const Operation& kept : log.read().operations) {
    ASSERT_EQ(kept.record.result, kept.record.sequence == 30'000 ? 710 : 0);
  }
}

TEST(Log, IsBoundedAndKeepsRoomForAFinding) {
  ScratchLog log;
  while (add_note(log, std::string(5000, 'x'))) {
  }
  while (log.writer.add_buffer({.size = 1})) {
  }
  EXPECT_NE(add_note(log, "essential", Priority::kEssential), nullptr);
  const report::ProcessLog read = log.read();
  EXPECT_EQ(read.notes.back(), "essential");
  EXPECT_TRUE(read.has(kFull));
  EXPECT_LE(read.header.file_size, kLargestFile);
  EXPECT_GT(read.buffers.size(), 500'000);
}

TEST(Log, AFatalErrorHasRoomWhenAllElseHasNone) {
  ScratchLog log;
  log.writer.begin_tally(nullptr);
  const std::string large(50'000, 'x');
  while (log.writer.append_values(RecordView::of(NoteRecord{}, large))) {
  }
  while (log.writer.add_buffer({.size = 1})) {
  }
  while (add_note(log, large, Priority::kEssential)) {
  }
  for (int i = 0; i < 20; ++i) EXPECT_NE(add_note(log, large, Priority::kFatal), nullptr);
  EXPECT_EQ(log.read().tally.value_or(TallyRecord{})[Gap::kLostRecord], 2);
}

TEST(Log, AFindingThatHadNoRoomIsStillAFinding) {
  ScratchLog log;
  log.writer.begin_tally(nullptr);
  log.writer.count(Gap::kLostFinding, 3);
  const std::array logs = {log.read()};
  const report::Report report = report::diagnose(logs, {});
  ASSERT_EQ(report.findings.size(), 1);
  EXPECT_EQ(report.findings[0].incident.count, 3);
}

TEST(Dictionary, KeepsWhatIsRecentOrHeldForAFindingAndCountsTheRest) {
  ScratchLog log;
  log.writer.begin_tally(nullptr);
  Dictionary dictionary(log.writer);
  const std::string frames(2048, 'f');
  uint32_t count = 0;
  const auto add = [&] {
    const StackRecord stack{StackId{++count}};
    return dictionary.add(stack.id, RecordView::of(stack, frames));
  };
  Dictionary::Hold hold;
  while (!hold) hold = add();
  const StackId held{count};
  const StackId old{count + 1};
  while (dictionary.generation() < 2) add();
  const StackId recent{count};
  const OperationRecord launch{.stack = held, .graph_stack = old, .updated_at = recent};
  dictionary.write_for(RecordView::of(launch), 0);
  const report::ProcessLog read = log.read();
  EXPECT_TRUE(read.stacks.contains(held) && read.stacks.contains(recent));
  EXPECT_FALSE(read.stacks.contains(old));
  EXPECT_EQ(read.tally.value_or(TallyRecord{})[Gap::kLostStack], 1);
}

TEST(Log, ACutAtAnyByteGivesTheRecordsBeforeIt) {
  ScratchLog log;
  std::vector<size_t> ends;
  for (size_t start = sizeof(FileHeader) + sizeof(ChunkHeader); ends.size() < 20;) {
    const std::string text(ends.size(), 'n');
    add_note(log, text);
    ends.push_back(start + RecordView::of(NoteRecord{}, text).size());
    start = padded(ends.back());
  }
  const std::string bytes = log.bytes();
  for (size_t cut = sizeof(FileHeader); cut < ends.back() + 100; ++cut) {
    const report::ProcessLog read = report::parse_log(bytes.substr(0, cut), "cut");
    ASSERT_TRUE(read.cut_off);
    ASSERT_EQ(read.notes.size(), std::upper_bound(ends.begin(), ends.end(), cut) - ends.begin())
        << cut;
  }
  EXPECT_FALSE(report::parse_log(bytes, "whole").cut_off);
}

TEST(Log, ThreadsGoOnWritingAndCountingWhileItIsTruncated) {
  constexpr uint64_t kThreads = 8;
  constexpr uint64_t kEach = 5000;
  ScratchLog log;
  const auto launch = [&] {
    for (uint64_t i = 0; i < kEach; ++i) {
      const uint64_t count = log.writer.count_launch();
      const auto place = log.writer.add_operation(operation(count));
      if (count == kEach) std::filesystem::resize_file(log.writer.file().path(), 0);
      log.writer.update_operation(place, OperationState::kFinished, 0);
      log.writer.remove_buffer(log.writer.add_buffer({.size = 1}));
    }
  };
  std::vector<std::jthread> threads;
  while (threads.size() < kThreads) threads.emplace_back(launch);
  threads.clear();
  EXPECT_EQ(log.writer.launches(), kThreads * kEach);
  EXPECT_FALSE(log.writer.file().save());
  EXPECT_EQ(add_note(log, "too late"), nullptr);
}

TEST(Log, OneThatIsOverwrittenWhileItIsReadIsRefused) {
  ScratchLog log;
  add_note(log, "first");
  std::string bytes = log.bytes();
  const std::string path = log.writer.file().path() + ".copy";
  std::ofstream(path) << bytes;
  std::jthread other_runs([&](const std::stop_token& stop) {
    for (char run = 0; !stop.stop_requested(); ++run) {
      bytes[offsetof(FileHeader, started_ns)] = run;
      std::fstream(path) << bytes;
    }
  });
  std::string error;
  while (error.empty()) {
    try {
      EXPECT_EQ(report::read_log(path).notes.at(0), "first");
    } catch (const report::UnusableLog& refusal) {
      error = refusal.what();
    }
  }
  other_runs = {};
  std::filesystem::remove(path);
  EXPECT_THAT(error, testing::HasSubstr("replaced while it was being read"));
}

TEST(Log, RecordsOfALaterReleaseAreSkippedOrReadInPart) {
  ScratchLog log;
  const std::array<uint32_t, 4> grown_device = {3, 1, 77, 77};
  log.writer.append({static_cast<RecordType>(999), "fixed", "tail"}, Priority::kOrdinary);
  log.writer.append({RecordType::kDevice, bytes_of(&grown_device), "future"}, Priority::kOrdinary);
  const report::ProcessLog read = log.read();
  EXPECT_FALSE(read.cut_off);
  EXPECT_EQ(read.devices.at(3).name, "future");
  EXPECT_TRUE(read.devices.at(3).reads_pageable_memory);
}

}  // namespace
}  // namespace cudaguard::log
