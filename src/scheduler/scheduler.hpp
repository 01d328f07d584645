#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <thread>
#include <vector>

#include "scheduler/batch_queue.hpp"
#include "scheduler/deferred_free.hpp"

namespace shapelane {

/// Dynamic batching: a bounded request queue, and the worker threads that pass its batches to a
/// `BatchHandler`, which runs them. A worker is said to be idle while fewer than
/// `concurrent_batches` batches are running. An idle worker never waits for a batch to fill, so
/// batches grow only while all workers are busy. Below, a callback is a function given to
/// `Pending::on_done`. Thread-safe.
///
/// A `Pending` holds a weak pointer to the scheduler, so a `std::shared_ptr` must own the
/// scheduler. A `Pending` can briefly keep it alive after the owner has released it. The owner must
/// therefore call `stop` before it destroys the handler.
class Scheduler final : public RequestQueue {
 public:
  /// How much work runs at once, and how much may wait. The queue may exceed its limits in two
  /// cases: an empty queue takes a request of any size, and a request that one of this scheduler's
  /// callbacks submits never waits for room.
  struct Limits {
    std::size_t concurrent_batches;
    /// Threads beyond `concurrent_batches` keep the device busy while others run callbacks.
    std::size_t threads;
    std::size_t queued_requests;
    std::size_t queued_bytes;
  };

  Scheduler(BatchHandler& handler, const Limits& limits) : handler_(handler), limits_(limits) {}

  /// Queues each request, or ends it with the reason that it cannot be queued. In a full queue, a
  /// request evicts less urgent requests that have set `refuse_when_full`. Failing that, the call
  /// blocks until the request fits, unless the request has itself set that option. The first call
  /// starts the threads.
  void submit(std::span<const PendingPtr> requests);

  /// Ended requests are kept for the submitting threads to free, which avoids contention in malloc.
  /// Each call of `submit` frees only one, so a caller that submits `count` requests at once must
  /// take that many ended requests with this function, and free them.
  DeferredFreeList take_deferred_frees(std::size_t count);

  /// For a caller that is about to wait: runs the request on this thread if a worker is idle and
  /// nothing is queued, and otherwise submits it.
  void run_or_submit(const PendingPtr& request);

  /// Runs a queued request on this thread if it is the only one queued and a worker is idle, which
  /// saves waking that worker. Inside one of this scheduler's callbacks it runs any queued request,
  /// because a worker would otherwise wait for itself.
  void try_run_here(const PendingPtr& request) override;

  /// Ends a queued request with the error `cancelled`. Returns false if it has left the queue.
  bool cancel(const PendingPtr& request) override;
  /// Cancels a queued request. If the request is running, and all the others in its batch have been
  /// abandoned too, this asks the handler to stop.
  void abandon(const PendingPtr& request) override;

  /// The number of queued requests. This takes no lock.
  std::size_t queued() const { return queue_.size(); }
  /// The number of callers that are blocked in `submit` because the queue is full.
  std::size_t blocked();

  /// Throws if the scheduler is closed, or if the deadline in `options` has passed.
  void require_open(const RunOptions& options) const;

  /// Rejects all later requests. Unless it is called from a callback, this also waits until the
  /// earlier requests have ended.
  void close();
  /// Closes the scheduler and joins its threads. Never call this from a callback.
  void stop();

  /// True if this thread is running a callback of one of this scheduler's requests.
  bool is_in_callback() const;
  /// True if this thread is running a callback of any `Scheduler`'s request.
  static bool is_in_any_callback();

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;

  /// A batch while the handler runs it.
  struct RunningBatch {
    std::span<const PendingPtr> requests;
    std::size_t wanted;  ///< How many of the requests have not been abandoned.
    Cancellation cancellation{};
  };

  std::optional<Failure> wait_for_room(Lock& lock, const Pending::Impl& request,
                                       std::vector<PendingPtr>& displaced);
  bool has_room_for(const Pending::Impl& request) const;
  bool make_room_for(const Pending::Impl& request, std::vector<PendingPtr>& displaced);
  void enqueue(const PendingPtr& request);
  void worker_loop();
  void deadline_loop();
  bool has_idle_worker() const { return running_.size() < limits_.concurrent_batches; }
  void run_and_end(Lock& lock, std::vector<PendingPtr> batch);
  void run_batch(std::span<const PendingPtr> batch, bool saturated, Cancellation& cancellation);
  void end(Lock& lock, std::vector<PendingPtr> requests);
  void fail_all(Lock& lock, std::vector<PendingPtr> requests, const Failure& failure);
  bool is_drained() const;
  void notify_if_drained();

  BatchHandler& handler_;
  Limits limits_;

  std::mutex mutex_;
  BatchQueue queue_;
  std::multiset<std::uint64_t> blocked_ranks_;  ///< The ranks of requests blocked in `submit`.
  DeferredFreeList deferred_frees_;
  std::vector<RunningBatch*> running_;
  std::size_t ending_{};  ///< The batches whose results and callbacks are being delivered.
  std::atomic<bool> closed_{};
  Clock::time_point next_deadline_ = Clock::time_point::max();
  std::condition_variable has_work_;
  std::condition_variable has_room_;
  std::condition_variable has_deadline_;
  std::condition_variable is_drained_;
  std::vector<std::jthread> threads_;
  std::jthread deadline_thread_;
};

}  // namespace shapelane
