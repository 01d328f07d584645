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

/// The interface through which a `Pending`, the caller's handle to a submitted request, reaches the
/// scheduler that holds the request. Thread-safe.
class RequestQueue : public std::enable_shared_from_this<RequestQueue> {
 public:
  /// May run a queued request on this thread, which is about to wait for that request.
  virtual void try_run_here(const PendingPtr& request) = 0;
  /// Ends a request that has not started with the error `cancelled`, and returns true. Returns
  /// false if the request has already started or ended.
  virtual bool cancel(const PendingPtr& request) = 0;
  /// Cancels a request that has not started. A running request is asked to stop once its whole
  /// batch has been abandoned. This does not wait.
  virtual void abandon(const PendingPtr& request) = 0;

 protected:
  ~RequestQueue() = default;
};

/// A request's place in the queue. Requests start in this order: by priority, and then by age.
struct QueuePlace {
  auto operator<=>(const QueuePlace&) const = default;

  std::uint64_t rank;     ///< `rank_of(priority)`. A lower rank is more urgent.
  std::uint64_t arrival;  ///< A sequence number.
};

/// The shared state behind a `Pending`, the caller's future-like handle to a submitted request. It
/// holds the request's inputs, its place in the queue, its completion callbacks and, once it has
/// ended, its result.
class Pending::Impl {
 public:
  using Callback = std::function<void(const Pending&)>;

  Impl(Tensors request_inputs, RunOptions request_options)
      : inputs(std::move(request_inputs)), options(std::move(request_options)) {}

  /// Publishes `rejection` or else the result of `task`, releases the caller's tensors, and wakes
  /// the waiting threads. The same thread must then call `run_callbacks`. This does not free the
  /// emptied inputs or `task`, so that the thread that allocated them can.
  void end();
  bool has_ended() const { return ended_; }
  /// Calls the callbacks from `Pending::on_done`, and then destroys them. Exceptions are logged.
  void run_callbacks(const Pending& handle) noexcept;
  /// Drops the outputs of a request that has no handle left.
  void release_result() { result_ = {}; }

  // The submitting thread owns these fields, then the queue, and then the thread that runs the
  // task.
  Tensors inputs;
  RunOptions options;
  std::unique_ptr<Task> task;  ///< The work that the scheduler runs, which yields the result.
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
