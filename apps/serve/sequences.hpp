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

/// Triton's parameters that make a request one step of a sequence.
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
  std::uint64_t refused{};  ///< The starts that found no room.
};

/// The open sequences of one served model. A *sequence* is Triton's word for a stream that a client
/// names by an id. Idle sequences expire whenever the table is used. Thread-safe.
class Sequences {
 public:
  explicit Sequences(const SequenceLimits& limits) : limits_(limits) {}

  /// Returns the stream on which to submit the step, and opens one on `session` if the step starts
  /// its sequence. Throws `bad_input` if the sequence is not open, and `busy` if there is no room.
  /// Starting a sequence that is already open gives it a fresh state.
  Stream begin_step(const SequenceStep& step, const Session& session);

  /// Call this once for each `begin_step`, before the client is answered. A first step that failed
  /// leaves no sequence, and a last step that failed leaves its sequence open.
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
