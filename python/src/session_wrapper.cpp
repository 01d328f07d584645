#include "session_wrapper.hpp"

#include <set>
#include <utility>

#include <shapelane/detail/introspection.hpp>
#include <shapelane/error.hpp>

namespace shapelane::python {
namespace {

/// Every existing wrapper. The set is guarded by the GIL, and is never destroyed.
std::set<SessionWrapper*>& live_wrappers() {
  static auto* const all = new std::set<SessionWrapper*>;
  return *all;
}

}  // namespace

Error error_after_fork() {
  return {ErrorCode::closed,
          "the session's threads and devices stayed in the process that this one forked from\n"
          "  make the session after the fork, or use the 'spawn' start method"};
}

SessionWrapper::SessionWrapper(const Model& model, const SessionOptions& options) {
  {
    const GilRelease released;
    session_ = std::make_shared<Session>(model, options);
    report_ = session_->report();
  }
  // On the CPU, `run` is merged only if the caller asks for that.
  merges_ = !options.batch.empty() || report_.packed ||
            (report_.merging != "off" && report_.provider != "cpu");
  live_wrappers().insert(this);
}

SessionWrapper::~SessionWrapper() noexcept(false) {
  live_wrappers().erase(this);
  if (is_inherited()) {
    // In a forked child, leak the session. Its destructor would wait for the parent's threads.
    [[maybe_unused]] const auto* const abandoned = new auto(std::move(session_));
    return;
  }
  const GilRelease released;
  cancel_queue();
  session_.reset();
}

Tensors SessionWrapper::run(const Tensors& inputs, const RunOptions& options) {
  // A forked child can still run a CPU session on the calling thread, as with ONNX Runtime.
  if (closed_ || merges_ || report_.provider != "cpu") {
    require_open();
  }
  if (!merges_ || in_flight_.wait_for(Seconds(0))) {
    return without_gil(session_,
                       [&](const Session& session) { return session.run(inputs, options); });
  }
  // `Session::run` cannot be interrupted while it waits behind queued requests, so submit instead.
  const Pending pending = submit(inputs, options);
  try {
    wait(pending);
  } catch (const nb::python_error&) {
    const GilRelease released;
    // A request that has started still reads the caller's arrays, so wait for it to end.
    if (!pending.cancel()) {
      pending.wait_for(Seconds::max());
    }
    throw;
  }
  return pending.get();
}

Pending SessionWrapper::submit(const Tensors& inputs, const RunOptions& options) {
  require_open();
  return without_gil(session_, [&](const Session& session) {
    Pending pending = session.submit(inputs, options);
    in_flight_.track({&pending, 1});
    return pending;
  });
}

std::weak_ptr<InFlight::Group> SessionWrapper::submit_all(std::span<Tensors> requests,
                                                          const RunOptions& options,
                                                          InFlight::Receiver receive) {
  require_open();
  return without_gil(session_, [&](const Session& session) {
    return in_flight_.track(introspection::submit_and_recycle(session, requests, options),
                            std::move(receive));
  });
}

void SessionWrapper::warm_up(const std::optional<std::vector<Tensors>>& samples,
                             const RunOptions& options) {
  require_open();
  without_gil(session_, [&](const Session& session) {
    samples ? session.warm_up(*samples, options) : session.warm_up();
  });
}

Stream SessionWrapper::open_stream() const {
  require_open();
  return session_->open_stream();
}

Report SessionWrapper::report() const {
  return session_ ? without_gil(session_, [](const Session& session) { return session.report(); })
                  : report_;
}

std::vector<TensorInfo> SessionWrapper::inferred_outputs() const {
  require_open();
  return without_gil(session_, introspection::inferred_outputs);
}

void SessionWrapper::close(bool cancel) {
  closed_ = true;
  if (is_inherited()) {
    return;
  }
  try {
    if (cancel) {
      cancel_queue();
    }
    wait_interruptibly([&](Seconds time) { return in_flight_.wait_for(time); });
  } catch (const nb::python_error&) {
    cancel_queue();
    throw;
  }
  if (!session_) {
    return;
  }
  report_ = without_gil(session_, [](Session& session) {
    session.close();
    return session.report();
  });
  std::shared_ptr<Session> last = std::move(session_);
  const GilRelease released;
  last.reset();
}

void SessionWrapper::cancel_all() {
  for (SessionWrapper* const wrapper : live_wrappers()) {
    if (wrapper->session_ && !wrapper->is_inherited()) {
      wrapper->cancel_queue();
    }
  }
}

void SessionWrapper::free_all() {
  for (SessionWrapper* const wrapper : live_wrappers()) {
    if (!wrapper->is_inherited()) {
      wrapper->cancel_queue();
      wrapper->session_.reset();
    }
  }
}

void SessionWrapper::require_open() const {
  if (closed_) {
    throw Error(ErrorCode::closed, "the session is closed");
  }
  if (is_inherited()) {
    throw error_after_fork();
  }
}

void SessionWrapper::cancel_queue() {
  // The latest goes first, because cancelling a stream's step starts the step after it.
  std::vector<Pending> requests = in_flight_.snapshot();
  std::ranges::reverse(requests);
  for (const Pending& pending : requests) {
    pending.cancel();
  }
}

bool wait(const Pending& pending, std::optional<Seconds> timeout) {
  return wait_interruptibly([&](Seconds time) { return pending.wait_for(time); }, timeout);
}

}  // namespace shapelane::python
