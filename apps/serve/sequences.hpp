#pragma once

#include <chrono>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include <shapelane/session.hpp>

namespace shapelane::serve {

/// Triton's request parameters `sequence_id`, `sequence_start` and `sequence_end`. A *step* is one
/// request of a sequence.
struct SequenceStep {
  std::string id;  ///< A string id keeps its quotes, so that 7 and "7" are different ids.
  bool starts{};
  bool ends{};
};

/// How many sequences one model keeps open, and for how long.
struct SequenceLimits {
  std::size_t open;
  std::chrono::duration<double> idle_time;
};

/// One model's sequences so far, for the metrics.
struct SequenceCounts {
  std::uint64_t open{};
  std::uint64_t started{};
  std::uint64_t expired{};
  std::uint64_t refused{};  ///< The starts that were refused because too many sequences were open.
};

/// Keeps the state of a stateful model between HTTP requests. As in Triton, a *sequence* is a
/// series of requests that share state, and that the client names by an id. This table maps each
/// open sequence's id to the `Stream` that holds its state. There is no timer: every call to
/// `begin_step` or `counts` removes the sequences that have been idle for too long. Thread-safe.
class Sequences {
 public:
  explicit Sequences(const SequenceLimits& limits) : limits_(limits) {}

  /// Returns the `Stream` with which to submit the request. If `step.starts` is set, this opens a
  /// new one on `session`, with fresh state even if the sequence is already open, and throws `busy`
  /// if too many sequences are open. For any other step, this throws `bad_input` if the sequence is
  /// not open or is running its last step.
  Stream begin_step(const SequenceStep& step, const Session& session);

  /// Call this once with each `Stream` that `begin_step` returned, before the client is answered.
  /// The sequence is closed if its last step has succeeded, or if its first step has failed.
  void end_step(const SequenceStep& step, const Stream& stream, bool succeeded);

  SequenceCounts counts();

 private:
  using Clock = std::chrono::steady_clock;

  /// A sequence that has no step under way, and since when.
  struct Idle {
    std::string id;
    Clock::time_point since;
  };

  /// An open sequence.
  struct Sequence {
    Stream stream;
    std::size_t steps{};  ///< The steps that have begun, and have not ended.
    bool is_ending{};     ///< True while the step with `sequence_end` is under way.
    std::optional<std::list<Idle>::iterator> idle{};
  };

  using Table = std::map<std::string, Sequence>;

  void expire();
  Table::iterator start(const std::string& id, const Session& session);
  [[noreturn]] void refuse_unopened(const std::string& id) const;
  void stop_idling(Sequence& sequence);

  SequenceLimits limits_;
  std::mutex mutex_;
  Table open_;
  std::list<Idle> idle_;  ///< The oldest is first.
  /// The latest sequences to expire, so that an error can say what became of them.
  std::list<Idle> expired_;
  SequenceCounts counts_;
};

}  // namespace shapelane::serve
