#pragma once

#include <atomic>
#include <compare>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include <shapelane/options.hpp>
#include <shapelane/pending.hpp>

#include "scheduler/task.hpp"

namespace shapelane {

using PendingPtr = std::shared_ptr<Pending::Impl>;

/// What a `Pending` needs from the queue that holds its request. Thread-safe.
class RequestQueue : public std::enable_shared_from_this<RequestQueue> {
 public:
  /// May run a queued request on this thread, which is about to wait for that request.
  virtual void try_run_here(const PendingPtr& request) = 0;
  /// These two do what `Pending`'s methods of the same names promise.
  virtual bool cancel(const PendingPtr& request) = 0;
  virtual void abandon(const PendingPtr& request) = 0;

 protected:
  ~RequestQueue() = default;
};

/// A request's place in the queue. Requests start in this order: by priority, and then by age.
struct QueuePlace {
  auto operator<=>(const QueuePlace&) const = default;

  std::uint64_t rank;     ///< From `rank_of`.
  std::uint64_t arrival;  ///< A sequence number.
};

/// The shared state behind a `Pending`: a submitted request's inputs, its place in the queue and,
/// once it has ended, its result.
class Pending::Impl {
 public:
  using Callback = std::function<void(const Pending&)>;

  Impl(Tensors request_inputs, RunOptions request_options)
      : inputs(std::move(request_inputs)), options(std::move(request_options)) {}

  /// Publishes the result, releases the caller's tensors, and wakes the waiting threads. The same
  /// thread must then call `run_callbacks`. The emptied inputs and the task are freed with the
  /// request, usually by the thread that allocated them.
  void end();
  bool has_ended() const { return ended_; }
  /// Calls the callbacks and then destroys them. Their exceptions are logged.
  void run_callbacks(const Pending& handle) noexcept;
  /// Drops the outputs of a request that has no handle left.
  void release_result() { result_ = {}; }

  // The submitting thread owns these fields, then the queue, and then the thread that runs the
  // task.
  Tensors inputs;
  RunOptions options;
  std::unique_ptr<Task> task;
  /// Why the request ends without running. If this is set, `task` may be null.
  std::optional<Failure> rejection;

  // These are set before the request is queued.
  std::weak_ptr<RequestQueue> scheduler;
  std::size_t input_bytes{};

  // The scheduler's lock guards these fields.
  QueuePlace place{};
  bool is_abandoned{};

 private:
  friend class Pending;

  std::mutex mutex_;
  std::condition_variable signal_;
  std::atomic<bool> ended_{};
  Callback first_callback_;  ///< Most requests have one callback, which then needs no allocation.
  std::vector<Callback> other_callbacks_;
  Task::Result result_;
};

/// Ends a request, calls its callbacks, and frees its task.
void end_request(const PendingPtr& request);

/// Ends a request that was never queued with `failure`, and calls its callbacks.
void reject(const PendingPtr& request, Failure failure);

}  // namespace shapelane
