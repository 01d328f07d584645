// Many threads with streams on one session. `make races` runs it under ThreadSanitizer.

#include <atomic>
#include <random>
#include <thread>

#include "../unit/running_sum.hpp"
#include "base/os.hpp"

namespace shapelane::test {
namespace {

/// Submits steps that may be cancelled, abandoned, failed or refused, without waiting in between.
/// Each answer must count exactly this stream's earlier successes. Returns how many there were.
std::int64_t run_random_steps(const Session& session, std::mt19937& random) {
  enum Fate { cancel, abandon, fail, refuse, late, run };
  /// One submitted step, and what was done to it.
  struct Sent {
    Pending step;
    std::int64_t id;
    int fate;
    bool is_cancelled;
  };
  const Stream stream = session.open_stream();
  std::vector<Sent> sent;
  std::int64_t count = 0;
  std::int64_t sum = 0;
  const auto check_sent = [&] {
    for (const auto& [step, id, fate, is_cancelled] : std::exchange(sent, {})) {
      try {
        const std::vector<float> y = values_of(step.get().at("y"));
        EXPECT_EQ(y, y_after(++count, sum += id));
        EXPECT_TRUE(!is_cancelled && fate != fail && fate != refuse && fate != late);
      } catch (const Error& error) {
        EXPECT_TRUE(error.code() == ErrorCode::cancelled   ? is_cancelled || fate == abandon
                    : error.code() == ErrorCode::timed_out ? fate == late
                                                           : fate == fail || fate == refuse)
            << error.what();
      }
    }
  };
  for (auto left = 1 + random() % 12; left > 0; --left) {
    const auto fate = static_cast<int>(random() % 12);
    const auto id = static_cast<std::int64_t>(random() % failing_id);
    RunOptions options{.stream = stream};
    if (fate == run) {
      const Tensors outputs = session.run(step_with(id), options);
      check_sent();
      EXPECT_EQ(values_of(outputs.at("y")), y_after(++count, sum += id));
      continue;
    }
    if (fate == late) {
      options.deadline = std::chrono::steady_clock::now();
    }
    const Pending step = session.submit(
        fate == refuse ? Tensors() : step_with(fate == fail ? failing_id : id), options);
    sent.push_back({step, id, fate, fate == cancel && step.cancel()});
    if (fate == abandon) {
      step.abandon();
    }
  }
  check_sent();
  return count;
}

TEST(Races, StepsThatAreCancelledAndFailAtRandomNeverSeeAnotherStreamsState) {
  constexpr unsigned thread_count = 12;
  // ThreadSanitizer cannot see the locks of ONNX Runtime's arena and thread pool.
  const Session session =
      open_running_sum({.providers = {Cpu{.threads = 1, .arena = false}}, .queue_limit = 8});
  std::atomic<std::int64_t> succeeded = 0;
  std::vector<std::jthread> threads;
  threads.reserve(thread_count);
  for (unsigned seed = 0; seed < thread_count; ++seed) {
    threads.emplace_back([&, seed] {
      std::mt19937 random(seed);
      for (int i = 0; i < 20; ++i) {
        succeeded += run_random_steps(session, random);
        session.report();
      }
    });
  }
  threads.clear();
  EXPECT_GT(succeeded, 700);
  EXPECT_THAT(session.report().warnings, IsEmpty());
}

TEST(Races, MemoryIsFlatOverTenThousandStreamsWithState) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "a sanitizer keeps memory that has been freed";
#endif
  const Session session = open_running_sum({.providers = {Cpu{}}, .queue_limit = 16});
  const Tensors request = {{"id", integers(std::vector<std::int64_t>(64))}};
  const auto memory_after = [&](int streams) {
    for (int i = 0; i < streams; ++i) {
      const RunOptions in_stream{.stream = session.open_stream()};
      session.submit(request, in_stream);
      const Pending second = session.submit(request, in_stream);
      if (i % 7 == 0) {
        second.abandon();
      } else if (i % 16 == 1) {
        second.get();
      }
    }
    return os::resident_memory();
  };
  const std::uint64_t early = memory_after(1000);
  // This allows about 100 bytes for each stream, and one stream's state takes 1,024.
  EXPECT_LT(memory_after(9000), early + ByteSize::mib(1).bytes);
}

}  // namespace
}  // namespace shapelane::test
