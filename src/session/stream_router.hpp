#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <unordered_map>

#include "scheduler/pending.hpp"
#include "session/state_feedback.hpp"

namespace shapelane {

class Router;

/// Runs the steps of a session's streams, on top of its `Router`. Only one step of each stream is
/// with the router at a time, as an ordinary request whose inputs include the state, and the
/// stream's later steps wait here. So the router merges steps as it merges any requests, and a
/// request without a stream never comes here. Thread-safe.
///
/// The comments in <shapelane/session.hpp> describe the functions that have the same names.
class StreamRouter final : public RequestQueue {
 public:
  /// The arguments must stay alive until `close` has returned outside a callback.
  StreamRouter(const Setup& setup, const Executor& executor, Router& router);

  Stream open_stream();

  /// `options.stream` must be set.
  Tensors run(const Tensors& inputs, const RunOptions& options);
  Pending submit(Tensors inputs, RunOptions options);
  std::vector<Pending> submit_all(std::vector<Tensors> requests, const RunOptions& options);

  /// Warms up the router for first steps like `samples`. No stream is changed.
  void warm_up(std::vector<Tensors> samples, RunOptions options, bool all_buckets);

  /// Rejects all later steps. Unless it is called from a callback, this also waits until the
  /// earlier steps have ended.
  void close();
  /// True if this thread is running a callback of one of the session's requests.
  bool is_in_callback() const;

  /// Adds the steps that the router has not seen to the report's counts.
  void describe(Report& report) const;

  void try_run_here(const PendingPtr& request) override;
  bool cancel(const PendingPtr& request) override;
  void abandon(const PendingPtr& request) override;

 private:
  using Lock = std::unique_lock<std::mutex>;

  /// A step, from when it is accepted until its callbacks have returned.
  struct Step {
    Stream stream;
    bool has_turn;
    bool is_abandoned{};
    std::optional<Pending> routed{};  ///< The step's request in the router, once it is there.
  };

  bool accept(const PendingPtr& request);
  void wait_for_room(Lock& lock, const Pending::Impl& request);
  void route_from(PendingPtr request);
  template <class Outputs>
  PendingPtr conclude(const PendingPtr& request, const StateFeedback::Step& step,
                      const Outputs& get_outputs);
  PendingPtr end(const PendingPtr& request, Task::Result result);
  void stop_waiting(Stream::Impl& stream, const PendingPtr& request);

  const Setup& setup_;
  Router& router_;
  StateFeedback feedback_;
  /// The steps that the router has not counted, because they wait or have ended without it.
  std::atomic<std::uint64_t> unrouted_{};

  std::mutex mutex_;
  std::unordered_map<const Pending::Impl*, Step> steps_;
  std::atomic<std::size_t> waiting_steps_{};  ///< `describe` reads this without the lock.
  std::size_t waiting_bytes_{};
  bool closed_{};
  std::condition_variable has_room_;
  std::condition_variable is_drained_;
};

}  // namespace shapelane
