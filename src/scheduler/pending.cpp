#include "scheduler/pending.hpp"

#include <algorithm>
#include <utility>

#include "base/log.hpp"

namespace shapelane {
namespace {

void call_and_log(const Pending::Impl::Callback& callback, const Pending& handle) noexcept {
  try {
    callback(handle);
  } catch (...) {
    log(LogLevel::warning, "a request's callback threw: " + Failure::current().what);
  }
}

}  // namespace

void Pending::Impl::end() {
  Task::Result result = rejection ? Task::Result{{}, std::move(rejection)} : task->take_result();
  // Copying an empty tensor releases the caller's elements. A move would also free the shape's
  // heap block, which is left for the submitting thread.
  const Tensor nothing;
  for (auto& [name, input] : inputs) {
    input = nothing;
  }
  options.buffers.clear();
  options.stream.reset();
  std::unique_lock lock(mutex_);
  result_ = std::move(result);
  ended_.store(true, std::memory_order_release);
  lock.unlock();
  signal_.notify_all();
}

// This needs no lock, because `on_done` stores no callback once the request has ended.
void Pending::Impl::run_callbacks(const Pending& handle) noexcept {
  if (first_callback_) {
    call_and_log(first_callback_, handle);
  }
  for (const Callback& callback : other_callbacks_) {
    call_and_log(callback, handle);
  }
  first_callback_ = nullptr;
  other_callbacks_.clear();
}

void end_request(const PendingPtr& request) {
  request->end();
  request->run_callbacks(Pending(request));
  request->task.reset();
}

void reject(const PendingPtr& request, Failure failure) {
  request->rejection = std::move(failure);
  end_request(request);
}

Tensors Pending::get() const {
  if (!impl_->ended_) {
    if (const auto scheduler = impl_->scheduler.lock()) {
      scheduler->try_run_here(impl_);
    }
    std::unique_lock lock(impl_->mutex_);
    impl_->signal_.wait(lock, [&] { return impl_->has_ended(); });
  }
  if (impl_->result_.failure) {
    impl_->result_.failure->raise();
  }
  return impl_->result_.outputs;
}

bool Pending::wait_for(std::chrono::duration<double> timeout) const {
  if (impl_->ended_ || !(timeout.count() > 0)) {
    return impl_->ended_;
  }
  // A longer timeout could overflow the clock.
  const auto bounded = std::min<std::chrono::duration<double>>(timeout, std::chrono::years(100));
  std::unique_lock lock(impl_->mutex_);
  return impl_->signal_.wait_for(lock, bounded, [&] { return impl_->has_ended(); });
}

bool Pending::cancel() const {
  const auto scheduler = impl_->ended_ ? nullptr : impl_->scheduler.lock();
  return scheduler && scheduler->cancel(impl_);
}

void Pending::abandon() const {
  const auto scheduler = impl_->ended_ ? nullptr : impl_->scheduler.lock();
  if (scheduler) {
    scheduler->abandon(impl_);
  }
}

void Pending::on_done(std::function<void(const Pending&)> callback) const {
  if (const std::lock_guard lock(impl_->mutex_); !impl_->ended_) {
    if (impl_->first_callback_ || !callback) {
      impl_->other_callbacks_.push_back(std::move(callback));
    } else {
      impl_->first_callback_ = std::move(callback);
    }
    return;
  }
  call_and_log(callback, *this);
}

}  // namespace shapelane
