#include "session/stream_router.hpp"

#include <algorithm>
#include <utility>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "scheduler/timed_wait.hpp"
#include "session/router.hpp"
#include "session/stream.hpp"
#include "setup/setup.hpp"
#include "tensor/elements.hpp"

namespace shapelane {
namespace {

/// Without `queue_limit`, these limit the steps that wait for their turn, in all streams together.
constexpr std::size_t default_waiting_steps = 1024;
constexpr std::size_t default_waiting_bytes = std::size_t{256} << 20U;

/// The routers whose steps' callbacks this thread is running. A callback may use another session.
thread_local std::vector<const StreamRouter*> routers_in_callback;

/// Hands a step's result to its `Pending`.
class EndedStep final : public Task {
 public:
  explicit EndedStep(Result result) : result_(std::move(result)) {}

  Result take_result() override { return std::move(result_); }

 private:
  Result result_;
};

}  // namespace

StreamRouter::StreamRouter(const Setup& setup, const Executor& executor, Router& router)
    : setup_(setup),
      router_(router),
      feedback_(setup, executor, router.pipeline().policy().is_proven()) {}

Stream StreamRouter::open_stream() {
  if (setup_.state.empty()) {
    fail(ErrorCode::bad_setup, "the session has no state, so it has no streams",
         "name the state's inputs and outputs in the option 'state'");
  }
  return Stream(std::make_shared<Stream::Impl>(Stream::Impl{
      std::static_pointer_cast<StreamRouter>(shared_from_this()), feedback_.device()}));
}

Tensors StreamRouter::run(const Tensors& inputs, const RunOptions& options) {
  const auto request = std::make_shared<Pending::Impl>(inputs, options);
  if (accept(request)) {
    StateFeedback::Step step;
    route_from(conclude(request, step, [&] {
      step = feedback_.add_state(options.stream->impl().state, request->inputs, request->options);
      --unrouted_;
      return router_.run(request->inputs, request->options);
    }));
  }
  return Pending(request).get();
}

Pending StreamRouter::submit(Tensors inputs, RunOptions options) {
  auto request = std::make_shared<Pending::Impl>(std::move(inputs), std::move(options));
  if (accept(request)) {
    route_from(request);
  }
  return Pending(std::move(request));
}

std::vector<Pending> StreamRouter::submit_all(std::vector<Tensors> requests,
                                              const RunOptions& options) {
  if (!options.buffers.empty()) {
    fail(ErrorCode::bad_input,
         "submit_all takes no buffers, as every step would write to the same ones",
         "give each step its own with submit");
  }
  std::vector<Pending> all;
  all.reserve(requests.size());
  for (Tensors& inputs : requests) {
    all.push_back(submit(std::move(inputs), options));
  }
  return all;
}

void StreamRouter::warm_up(std::vector<Tensors> samples, RunOptions options, bool all_buckets) {
  // A lane serves its shapes wherever the tensors are, so the samples' state can be on the host.
  options.stream.reset();
  RunOptions with_state = options;
  for (Tensors& sample : samples) {
    with_state = options;
    feedback_.add_state({}, sample, with_state);
  }
  router_.warm_up(samples, with_state, all_buckets);
}

void StreamRouter::close() {
  Lock lock(mutex_);
  closed_ = true;
  has_room_.notify_all();
  if (!is_in_callback()) {
    is_drained_.wait(lock, [&] { return steps_.empty(); });
  }
}

bool StreamRouter::is_in_callback() const {
  return std::ranges::count(routers_in_callback, this) > 0 || router_.scheduler().is_in_callback();
}

void StreamRouter::describe(Report& report) const {
  report.requests += unrouted_;
  report.queued += waiting_steps_;
}

void StreamRouter::try_run_here(const PendingPtr& request) {
  Lock lock(mutex_);
  const auto step = steps_.find(request.get());
  const std::optional<Pending> routed = step == steps_.end() ? std::nullopt : step->second.routed;
  lock.unlock();
  try {
    if (routed) {
      routed->get();
    }
  } catch (const Error&) {
    // The step ends with this error, and its own `get` throws it.
  }
}

bool StreamRouter::cancel(const PendingPtr& request) {
  Lock lock(mutex_);
  const auto found = steps_.find(request.get());
  if (found == steps_.end()) {
    return false;
  }
  if (const std::optional<Pending> routed = found->second.routed) {
    lock.unlock();
    return routed->cancel();
  }
  Stream::Impl& stream = found->second.stream.impl();
  if (std::ranges::find(stream.waiting, request) == stream.waiting.end()) {
    return false;
  }
  stop_waiting(stream, request);
  lock.unlock();
  end(request, {.outputs = {}, .failure = Failure{ErrorCode::cancelled, "the step was cancelled"}});
  return true;
}

void StreamRouter::abandon(const PendingPtr& request) {
  if (cancel(request)) {
    return;
  }
  Lock lock(mutex_);
  if (const auto found = steps_.find(request.get()); found != steps_.end()) {
    found->second.is_abandoned = true;
    const std::optional<Pending> routed = found->second.routed;
    lock.unlock();
    if (routed) {
      routed->abandon();
    }
  }
}

/// Returns true if it is the step's turn, and the caller must therefore start it. Otherwise the
/// step now waits behind its stream's earlier steps, or has been rejected.
bool StreamRouter::accept(const PendingPtr& request) {
  ++unrouted_;
  const Stream handle = request->options.stream.value();
  Stream::Impl& stream = handle.impl();
  request->scheduler = weak_from_this();
  request->input_bytes = bytes_of(request->inputs);
  try {
    if (stream.owner.lock().get() != this) {
      fail(ErrorCode::bad_input, "the stream belongs to another session");
    }
    Lock lock(mutex_);
    wait_for_room(lock, *request);
    const bool has_turn = !std::exchange(stream.is_busy, true);
    steps_.emplace(request.get(), Step{handle, has_turn});
    if (!has_turn) {
      stream.waiting.push_back(request);
      ++waiting_steps_;
      waiting_bytes_ += request->input_bytes;
    }
    return has_turn;
  } catch (const Error&) {
    reject(request, Failure::current());
    return false;
  }
}

/// Returns once the step may start or wait. Throws the reason if it never may.
void StreamRouter::wait_for_room(Lock& lock, const Pending::Impl& request) {
  using Clock = std::chrono::steady_clock;
  const RunOptions& options = request.options;
  const Clock::time_point deadline = options.deadline.value_or(Clock::time_point::max());
  const auto is_full = [&] {
    const std::optional<std::int64_t> limit = setup_.options.queue_limit;
    return limit
               ? std::cmp_greater_equal(waiting_steps_.load(), *limit)
               : waiting_steps_ >= default_waiting_steps || waiting_bytes_ >= default_waiting_bytes;
  };
  while (!closed_ && options.stream->impl().is_busy && is_full()) {
    if (options.refuse_when_full) {
      fail(ErrorCode::busy,
           fmt::format("{} steps are already waiting for their streams", waiting_steps_.load()));
    }
    // A callback that waited for room would be waiting for itself.
    if (is_in_callback()) {
      return;
    }
    if (deadline <= Clock::now()) {
      fail(ErrorCode::timed_out, "the step's deadline passed before it started");
    }
    timed_wait(has_room_, lock, deadline);
  }
  if (closed_) {
    fail(ErrorCode::closed, "the session is closed");
  }
}

/// Submits the step whose turn it is to the router, unless `request` is null. While steps end at
/// once, it goes on to the next in a loop, so that a long line of bad steps needs no deep stack.
void StreamRouter::route_from(PendingPtr request) {
  while (request) {
    StateFeedback::Step step;
    std::optional<Pending> routed;
    try {
      step = feedback_.add_state(request->options.stream->impl().state, request->inputs,
                                 request->options);
      --unrouted_;
      routed = router_.submit(std::exchange(request->inputs, {}), request->options);
    } catch (...) {
      request = end(request, {.outputs = {}, .failure = Failure::current()});
      continue;
    }
    Lock lock(mutex_);
    Step& accepted = steps_.at(request.get());
    accepted.routed = routed;
    const bool is_abandoned = accepted.is_abandoned;
    lock.unlock();
    if (is_abandoned) {
      routed->abandon();
    }
    if (!routed->wait_for({})) {
      routed->on_done([this, request, step = std::move(step)](const Pending& ended) {
        route_from(conclude(request, step, [&] { return ended.get(); }));
      });
      return;
    }
    request = conclude(request, step, [&] { return routed->get(); });
  }
}

/// Ends the step whose turn it is, with the result of `get_outputs`. This is the only place where a
/// stream's state changes. Returns the stream's next step, or null.
template <class Outputs>
PendingPtr StreamRouter::conclude(const PendingPtr& request, const StateFeedback::Step& step,
                                  const Outputs& get_outputs) {
  Task::Result result;
  try {
    Tensors outputs = get_outputs();
    request->options.stream->impl().state = feedback_.take_state(step, outputs);
    result.outputs = std::move(outputs);
  } catch (...) {
    result.failure = feedback_.explain(step, Failure::current());
  }
  return end(request, std::move(result));
}

/// Ends an accepted step, and calls its callbacks. If it was that step's turn, the turn then passes
/// to the stream's next step, which is returned. So a stream's callbacks run in order too.
PendingPtr StreamRouter::end(const PendingPtr& request, Task::Result result) {
  request->task = std::make_unique<EndedStep>(std::move(result));
  routers_in_callback.push_back(this);
  end_request(request);
  routers_in_callback.pop_back();

  // This may be the stream's last owner, so it is destroyed after the lock is released.
  decltype(steps_)::node_type ended;
  const Lock lock(mutex_);
  ended = steps_.extract(request.get());
  Stream::Impl& stream = ended.mapped().stream.impl();
  PendingPtr next;
  if (ended.mapped().has_turn && stream.waiting.empty()) {
    stream.is_busy = false;
    has_room_.notify_all();
  } else if (ended.mapped().has_turn) {
    next = stream.waiting.front();
    steps_.at(next.get()).has_turn = true;
    stop_waiting(stream, next);
  }
  if (steps_.empty()) {
    is_drained_.notify_all();
  }
  return next;
}

/// The caller holds the lock.
void StreamRouter::stop_waiting(Stream::Impl& stream, const PendingPtr& request) {
  stream.waiting.erase(std::ranges::find(stream.waiting, request));
  --waiting_steps_;
  waiting_bytes_ -= request->input_bytes;
  has_room_.notify_all();
}

}  // namespace shapelane
