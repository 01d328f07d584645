#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <unordered_map>

#include "scheduler/pending.hpp"
#include "session/state_feedback.hpp"

namespace shapelane {

class Router;

/// Runs the requests of a stateful model. A stream is a series of requests, called steps, in which
/// each step's state outputs become the next step's state inputs. It is not a CUDA stream.
///
/// This class adds the state to a step's inputs and passes the step to the `Router`, which
/// validates, batches and runs it like any other request. Only one step of each stream is with the
/// router at a time, and the stream's later steps wait here. Thread-safe.
class StreamRouter final : public RequestQueue {
 public:
  /// `setup` holds the model and its checked options. The arguments must stay alive until `close`
  /// has returned outside a completion callback. A `std::shared_ptr` must own this object.
  StreamRouter(const Setup& setup, const Executor& executor, Router& router);

  /// Opens a stream whose state starts as zeros. Throws `bad_setup` unless `SessionOptions::state`
  /// is set.
  Stream open_stream();

  /// These add steps to `options.stream`, which must be set. A stream's steps run in the order of
  /// their submission. `run` waits for the outputs, and the others block only while too many steps
  /// are waiting. `submit_all` throws `bad_input` unless `options.buffers` is empty.
  Tensors run(const Tensors& inputs, const RunOptions& options);
  Pending submit(Tensors inputs, RunOptions options);
  std::vector<Pending> submit_all(std::vector<Tensors> requests, const RunOptions& options);

  /// Warms up the router for first steps like `samples`. `all_buckets` is as in `Router::warm_up`.
  /// No stream is changed.
  void warm_up(std::vector<Tensors> samples, RunOptions options, bool all_buckets);

  /// Rejects all later steps. Unless it is called from a callback, this also waits until the
  /// earlier steps have ended.
  void close();
  /// True if this thread is running a callback of one of the session's requests.
  bool is_in_callback() const;

  /// Adds the steps that the router has not seen to the report's counts.
  void describe(Report& report) const;

  /// `Pending` calls these. A step that waits here can be cancelled, but cannot be run early. For a
  /// step that is with the router, the call is passed on, and `try_run_here` waits for the result.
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
