#include "generator_wrapper.hpp"

#include <set>
#include <utility>

#include <shapelane/detail/generation.hpp>
#include <shapelane/error.hpp>

#include "session_wrapper.hpp"

namespace shapelane::python {
namespace {

/// Every existing wrapper. The set is guarded by the GIL, and is never destroyed.
std::set<GeneratorWrapper*>& live_generators() {
  static auto* const all = new std::set<GeneratorWrapper*>;
  return *all;
}

}  // namespace

void TokenQueue::push(std::int64_t token) const {
  const std::lock_guard lock(state_->mutex);
  state_->tokens.push_back(token);
  state_->has_changed.notify_all();
}

void TokenQueue::end() const {
  const std::lock_guard lock(state_->mutex);
  state_->has_ended = true;
  state_->has_changed.notify_all();
}

std::vector<std::int64_t> TokenQueue::take() const {
  if (process_ != this_process()) {
    throw error_after_fork();
  }
  wait_interruptibly([&](Seconds time) {
    std::unique_lock lock(state_->mutex);
    return state_->has_changed.wait_for(
        lock, time, [&] { return state_->has_ended || !state_->tokens.empty(); });
  });
  const std::lock_guard lock(state_->mutex);
  return std::exchange(state_->tokens, {});
}

GeneratorWrapper::GeneratorWrapper(const std::filesystem::path& model,
                                   const SessionOptions& session, const GeneratorOptions& options) {
  {
    const GilRelease released;
    generator_ = std::make_shared<Generator>(model, session, options);
  }
  live_generators().insert(this);
}

GeneratorWrapper::~GeneratorWrapper() noexcept(false) {
  live_generators().erase(this);
  if (is_inherited()) {
    // In a forked child, leak the generator. Its destructor would wait for the parent's thread.
    [[maybe_unused]] const auto* const abandoned = new auto(std::move(generator_));
    return;
  }
  const GilRelease released;
  abandon_streams();
  generator_.reset();
}

Model GeneratorWrapper::request_signature() const {
  return introspection::request_signature(*open_generator());
}

Pending GeneratorWrapper::submit(const Tensors& inputs, StreamOptions options,
                                 const TokenQueue* tokens) {
  if (tokens != nullptr) {
    options.on_token = [queue = *tokens](std::int64_t token) {
      queue.push(token);
      return true;
    };
  }
  return without_gil(open_generator(), [&](const Generator& generator) {
    Pending stream = generator.submit(inputs, std::move(options));
    in_flight_.track({&stream, 1});
    if (abandoned_) {
      stream.abandon();
    }
    if (tokens != nullptr) {
      stream.on_done([queue = *tokens](const Pending& /*ended*/) { queue.end(); });
    }
    return stream;
  });
}

Report GeneratorWrapper::report() const {
  if (is_inherited()) {
    throw error_after_fork();
  }
  return generator_ ? generator_->report() : final_report_;
}

void GeneratorWrapper::close(bool cancel) {
  closed_ = true;
  if (is_inherited()) {
    return;
  }
  try {
    if (cancel) {
      abandon_streams();
    }
    wait_interruptibly([&](Seconds time) { return in_flight_.wait_for(time); });
  } catch (const nb::python_error&) {
    abandon_streams();
    throw;
  }
  final_report_ = report();
  std::shared_ptr<Generator> last = std::move(generator_);
  const GilRelease released;
  last.reset();
}

void GeneratorWrapper::cancel_all() {
  for (GeneratorWrapper* const wrapper : live_generators()) {
    if (!wrapper->is_inherited()) {
      wrapper->abandon_streams();
    }
  }
}

void GeneratorWrapper::free_all() {
  for (GeneratorWrapper* const wrapper : live_generators()) {
    if (!wrapper->is_inherited()) {
      wrapper->generator_.reset();
    }
  }
}

std::shared_ptr<Generator> GeneratorWrapper::open_generator() const {
  if (closed_) {
    throw Error(ErrorCode::closed, "the generator is closed");
  }
  if (is_inherited()) {
    throw error_after_fork();
  }
  return generator_;
}

void GeneratorWrapper::abandon_streams() {
  abandoned_ = true;
  for (const Pending& stream : in_flight_.snapshot()) {
    stream.abandon();
  }
}

}  // namespace shapelane::python
