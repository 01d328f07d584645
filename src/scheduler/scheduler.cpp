#include "scheduler/scheduler.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "scheduler/priority.hpp"
#include "scheduler/timed_wait.hpp"
#include "tensor/elements.hpp"

namespace shapelane {
namespace {

/// Marks this thread as running a scheduler's callbacks. A callback may use another session, so
/// these scopes nest.
class CallbackScope {
 public:
  explicit CallbackScope(const Scheduler* scheduler)
      : scheduler_(scheduler), outer_(std::exchange(innermost, this)) {}
  CallbackScope(const CallbackScope&) = delete;
  CallbackScope& operator=(const CallbackScope&) = delete;
  ~CallbackScope() { innermost = outer_; }

  static bool is_active() { return innermost != nullptr; }

  static bool includes(const Scheduler* scheduler) {
    const CallbackScope* each = innermost;
    while (each != nullptr && each->scheduler_ != scheduler) {
      each = each->outer_;
    }
    return each != nullptr;
  }

 private:
  static inline thread_local const CallbackScope* innermost = nullptr;

  const Scheduler* scheduler_;
  const CallbackScope* outer_;
};

Failure closed() { return {ErrorCode::closed, "the session is closed"}; }

Failure timed_out() {
  return {ErrorCode::timed_out, "the request's deadline passed before it started"};
}

bool is_late(const RunOptions& options) {
  return options.deadline && *options.deadline <= std::chrono::steady_clock::now();
}

bool is_only_owner(const PendingPtr& request) {
  if (request.use_count() > 1) {
    return false;
  }
  // `use_count` orders nothing. Dropping a copy orders this thread after the earlier owners' reads.
  PendingPtr(request).reset();
  return true;
}

/// Takes a lock that is held for a few microseconds at most. Sleeping at once would cost this
/// thread and the holder a system call each, which takes longer than several requests do.
void lock_after_spinning(std::unique_lock<std::mutex>& lock) {
  constexpr int max_tries = 256;
  for (int tries = 0; tries < max_tries; ++tries) {
    if (lock.try_lock()) {
      return;
    }
  }
  lock.lock();
}

}  // namespace

void Scheduler::submit(std::span<const PendingPtr> requests) {
  for (const PendingPtr& request : requests) {
    request->scheduler = weak_from_this();
    request->input_bytes = bytes_of(request->inputs);
  }
  std::vector<std::pair<PendingPtr, Failure>> rejected;
  bool was_empty = false;
  Lock lock(mutex_, std::defer_lock);
  lock_after_spinning(lock);
  while (threads_.size() < limits_.threads && !closed_) {
    threads_.emplace_back([this] { worker_loop(); });
  }
  for (const PendingPtr& request : requests) {
    std::vector<PendingPtr> displaced;
    if (std::optional<Failure> failure = wait_for_room(lock, *request, displaced)) {
      rejected.emplace_back(request, std::move(*failure));
    } else {
      was_empty = was_empty || queue_.size() == 0;
      enqueue(request);
    }
    if (!displaced.empty()) {
      fail_all(lock, std::move(displaced),
               {ErrorCode::busy, "the queue is full, and a more urgent request took this place"});
    }
  }
  // This thread frees these blocks on return, without the lock.
  const DeferredFree blocks = deferred_frees_.pop();
  // If the queue was not empty, a worker has been woken already, and wakes another if need be. If
  // no worker is idle, the next one to finish looks at the queue.
  const bool must_wake = was_empty && has_idle_worker();
  lock.unlock();
  if (must_wake) {
    has_work_.notify_one();
  }
  for (auto& [request, failure] : rejected) {
    reject(request, std::move(failure));
  }
}

DeferredFreeList Scheduler::take_deferred_frees(std::size_t count) {
  Lock lock(mutex_, std::defer_lock);
  lock_after_spinning(lock);
  return deferred_frees_.take(count);
}

void Scheduler::run_or_submit(const PendingPtr& request) {
  if (Lock lock(mutex_); !closed_ && queue_.size() == 0 && has_idle_worker()) {
    run_and_end(lock, {request});
    return;
  }
  submit({&request, 1});
}

void Scheduler::try_run_here(const PendingPtr& request) {
  Lock lock(mutex_);
  if (((queue_.size() == 1 && has_idle_worker()) || is_in_callback()) && queue_.contains(request)) {
    queue_.remove(request);
    run_and_end(lock, {request});
  }
}

bool Scheduler::cancel(const PendingPtr& request) {
  Lock lock(mutex_);
  if (!queue_.contains(request)) {
    return false;
  }
  queue_.remove(request);
  fail_all(lock, {request}, {ErrorCode::cancelled, "the request was cancelled"});
  return true;
}

void Scheduler::abandon(const PendingPtr& request) {
  if (cancel(request)) {
    return;
  }
  const Lock lock(mutex_);
  for (RunningBatch* const batch : running_) {
    if (std::ranges::count(batch->requests, request) > 0 &&
        !std::exchange(request->is_abandoned, true) && --batch->wanted == 0) {
      batch->cancellation.request();
    }
  }
}

std::size_t Scheduler::blocked() {
  const Lock lock(mutex_);
  return blocked_ranks_.size();
}

void Scheduler::require_open(const RunOptions& options) const {
  if (closed_ || is_late(options)) {
    (closed_ ? closed() : timed_out()).raise();
  }
}

void Scheduler::close() {
  Lock lock(mutex_);
  closed_ = true;
  notify_if_drained();
  has_room_.notify_all();
  if (!is_in_callback()) {
    is_drained_.wait(lock, [&] { return is_drained(); });
  }
}

void Scheduler::stop() {
  close();
  threads_.clear();
  deadline_thread_ = {};
}

bool Scheduler::is_in_callback() const { return CallbackScope::includes(this); }

bool Scheduler::is_in_any_callback() { return CallbackScope::is_active(); }

/// Returns nothing once the request may be queued. The caller must then end `displaced`.
std::optional<Failure> Scheduler::wait_for_room(Lock& lock, const Pending::Impl& request,
                                                std::vector<PendingPtr>& displaced) {
  const RunOptions& options = request.options;
  const std::uint64_t rank = rank_of(options.priority);
  while (!closed_ && !is_late(options)) {
    const bool must_yield = !blocked_ranks_.empty() && *blocked_ranks_.begin() < rank;
    if (!must_yield && (has_room_for(request) || make_room_for(request, displaced))) {
      return std::nullopt;
    }
    if (options.refuse_when_full) {
      return Failure{ErrorCode::busy,
                     fmt::format("the queue is full, with {} requests", queue_.size())};
    }
    // A worker that waited for room would be waiting for itself.
    if (is_in_callback()) {
      return std::nullopt;
    }
    has_work_.notify_one();
    const auto blocked = blocked_ranks_.insert(rank);
    timed_wait(has_room_, lock, options.deadline.value_or(Clock::time_point::max()));
    blocked_ranks_.erase(blocked);
    // Less urgent requests may have yielded to this one, which may now leave room for them.
    if (!blocked_ranks_.empty() && *blocked_ranks_.begin() > rank) {
      has_room_.notify_all();
    }
  }
  return closed_ ? closed() : timed_out();
}

bool Scheduler::has_room_for(const Pending::Impl& request) const {
  return queue_.size() == 0 || (queue_.size() < limits_.queued_requests &&
                                queue_.bytes() + request.input_bytes <= limits_.queued_bytes);
}

/// Moves less urgent requests from the queue to `displaced` until `request` fits. If it cannot fit,
/// this changes nothing and returns false.
bool Scheduler::make_room_for(const Pending::Impl& request, std::vector<PendingPtr>& displaced) {
  if (request.options.priority == 0) {
    return false;
  }
  while (const PendingPtr last = queue_.last_refusable_after(rank_of(request.options.priority))) {
    queue_.remove(displaced.emplace_back(last));
    if (has_room_for(request)) {
      return true;
    }
  }
  for (const PendingPtr& each : std::exchange(displaced, {})) {
    queue_.restore(each);
  }
  return false;
}

void Scheduler::enqueue(const PendingPtr& request) {
  if (const auto deadline = request->options.deadline; deadline && *deadline < next_deadline_) {
    if (!deadline_thread_.joinable()) {
      deadline_thread_ = std::jthread([this] { deadline_loop(); });
    }
    next_deadline_ = *deadline;
    has_deadline_.notify_one();
  }
  queue_.push(request);
}

void Scheduler::worker_loop() {
  Lock lock(mutex_);
  while (!closed_ || queue_.size() > 0) {
    if (queue_.size() == 0 || !has_idle_worker()) {
      has_work_.wait(lock);
    } else {
      run_and_end(lock, queue_.pop_batch(handler_));
    }
  }
}

/// Deadlines have their own thread, because every worker may be busy for a long time.
void Scheduler::deadline_loop() {
  Lock lock(mutex_);
  while (!closed_ || queue_.size() > 0) {
    if (Clock::now() < next_deadline_) {
      timed_wait(has_deadline_, lock, next_deadline_);
      continue;
    }
    std::vector<PendingPtr> expired = queue_.pop_expired(next_deadline_);
    // A scan reads the whole queue, so scan at most once per millisecond.
    next_deadline_ = std::max(next_deadline_, Clock::now() + std::chrono::milliseconds(1));
    fail_all(lock, std::move(expired), timed_out());
  }
}

/// Runs and ends requests that have left the queue. The lock is released meanwhile.
void Scheduler::run_and_end(Lock& lock, std::vector<PendingPtr> batch) {
  RunningBatch running{batch, batch.size()};
  running_.push_back(&running);
  const bool saturated =
      running_.size() + queue_.size() / batch.size() >= limits_.concurrent_batches;
  const bool more = queue_.size() > 0 && has_idle_worker();
  lock.unlock();
  if (more) {
    has_work_.notify_one();
  }
  has_room_.notify_all();
  run_batch(batch, saturated, running.cancellation);
  lock_after_spinning(lock);
  std::erase(running_, &running);
  end(lock, std::move(batch));
}

void Scheduler::run_batch(std::span<const PendingPtr> batch, bool saturated,
                          Cancellation& cancellation) {
  std::vector<Task*> tasks;
  tasks.reserve(batch.size());
  for (const PendingPtr& request : batch) {
    if (is_late(request->options)) {
      request->rejection = timed_out();
    } else {
      tasks.push_back(request->task.get());
    }
  }
  if (!tasks.empty()) {
    handler_.run(tasks, saturated, cancellation);
  }
}

/// Ends requests that have run or been rejected. The lock is released meanwhile.
void Scheduler::end(Lock& lock, std::vector<PendingPtr> requests) {
  ++ending_;
  const bool more = queue_.size() > 0 && has_idle_worker();
  lock.unlock();
  if (more) {
    has_work_.notify_one();
  }
  // A lone request may have bypassed `submit`, which pops the list, so its blocks are freed here.
  const bool defers = requests.size() > 1;
  std::vector<DeferredFree> blocks;
  blocks.reserve(defers ? requests.size() : 0);
  {
    const CallbackScope scope(this);
    // Every request ends before any callback runs, so a slow callback delays no answer.
    for (const PendingPtr& request : requests) {
      request->end();
    }
    for (PendingPtr& request : requests) {
      request->run_callbacks(Pending(request));
      if (defers && is_only_owner(request)) {
        blocks.emplace_back(std::move(request));
      }
      request = nullptr;
    }
  }
  lock_after_spinning(lock);
  deferred_frees_.push(std::move(blocks));
  --ending_;
  notify_if_drained();
}

void Scheduler::fail_all(Lock& lock, std::vector<PendingPtr> requests, const Failure& failure) {
  for (const PendingPtr& request : requests) {
    request->rejection = failure;
  }
  has_room_.notify_all();
  end(lock, std::move(requests));
}

bool Scheduler::is_drained() const {
  return queue_.size() == 0 && running_.empty() && ending_ == 0;
}

void Scheduler::notify_if_drained() {
  if (closed_ && queue_.size() == 0) {
    has_work_.notify_all();
    has_deadline_.notify_all();
    is_drained_.notify_all();
  }
}

}  // namespace shapelane
