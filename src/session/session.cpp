#include <shapelane/detail/introspection.hpp>
#include <shapelane/session.hpp>

#include <iterator>
#include <utility>

#include "base/text.hpp"
#include "cache/verdict_store.hpp"
#include "model/model_folder.hpp"
#include "session/background_cleanup.hpp"
#include "session/executor_traits.hpp"
#include "session/plan.hpp"
#include "session/router.hpp"
#include "session/samples.hpp"
#include "session/selection.hpp"
#include "session/stream_router.hpp"

namespace shapelane {

/// Everything that a session owns, in the order in which it is built.
struct Session::Impl {
  Impl(const Model& model, const SessionOptions& options)
      : setup(model, options, diagnostics),
        selection(select_provider(setup, check_setup(setup))),
        router(setup, *selection.executor, selection.report.provider, selection.row_executors),
        streams(std::make_shared<StreamRouter>(setup, *selection.executor, router)) {
    if (BatchVerifier* const verifier = router.pipeline().verifier()) {
      Report report = selection.report;
      selection.executor->describe(report);
      verdicts.emplace(cache::ModelCache(setup.model, setup.options, setup.diagnostics),
                       setup.padded, report);
      if (const std::string saved = verdicts->load(); !saved.empty()) {
        verifier->restore(saved);
      }
    }
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  /// A callback that closed the session could not wait for the steps, which still need the router.
  ~Impl() { streams->close(); }

  void warm_up(const std::vector<Tensors>& samples, const RunOptions& options, bool all_buckets) {
    setup.state.empty() && !options.stream ? router.warm_up(samples, options, all_buckets)
                                           : streams->warm_up(samples, options, all_buckets);
  }

  Diagnostics diagnostics;
  Setup setup;
  Selection selection;
  Router router;
  std::shared_ptr<StreamRouter> streams;
  std::optional<VerdictStore> verdicts;
};

Session::Session(const Model& model, const SessionOptions& options)
    : impl_(std::make_unique<Impl>(model, options)) {}

Session::Session(const std::filesystem::path& model, const SessionOptions& options) {
  const Plan plan =
      is_plan_file(model) ? load_with_overrides(model, options) : Plan{model, options};
  impl_ = std::make_unique<Impl>(Model(plan.model), plan.options);
}

Session::Session(Session&& other) noexcept = default;

Session& Session::operator=(Session&& other) noexcept {
  Session taken(std::move(other));
  std::swap(impl_, taken.impl_);
  return *this;
}

Session::~Session() {
  if (!impl_) {
    return;
  }
  // Close before `impl_` is destroyed, because the last callbacks may still submit requests.
  close();
  if (impl_->streams->is_in_callback()) {
    // A callback has dropped the last owner, and its thread cannot wait for itself to end.
    release_in_background(std::move(impl_));
  }
}

Tensors Session::run(const Tensors& inputs, const RunOptions& options) const {
  return options.stream ? impl_->streams->run(inputs, options) : impl_->router.run(inputs, options);
}

Pending Session::submit(Tensors inputs, RunOptions options) const {
  return options.stream ? impl_->streams->submit(std::move(inputs), std::move(options))
                        : impl_->router.submit(std::move(inputs), std::move(options));
}

std::vector<Pending> Session::submit_all(std::vector<Tensors> requests,
                                         const RunOptions& options) const {
  return options.stream ? impl_->streams->submit_all(std::move(requests), options)
                        : impl_->router.submit_all(std::move(requests), options);
}

Stream Session::open_stream() const { return impl_->streams->open_stream(); }

void Session::close() {
  impl_->streams->close();
  impl_->router.close();
  const BatchVerifier* const verifier = impl_->router.pipeline().verifier();
  try {
    if (impl_->verdicts && verifier->reference_runs() > 0) {
      impl_->verdicts->save(verifier->save(impl_->verdicts->load()));
    }
  } catch (const std::exception&) {
    // The destructor calls this, and the only cost is that the next session verifies again.
  }
}

void Session::warm_up() const { introspection::warm_up(*this, {}); }

void Session::warm_up(const std::vector<Tensors>& samples, const RunOptions& options) const {
  impl_->warm_up(samples, options, false);
}

const Model& Session::model() const noexcept { return impl_->setup.model; }

Report Session::report() const {
  Report report = impl_->selection.report;
  impl_->router.describe(report);
  impl_->streams->describe(report);
  return report;
}

/// Lets the functions of introspection.hpp use a session's private state.
struct SessionAccess {
  static Executor& executor(const Session& session) { return *session.impl_->selection.executor; }
  static Session::Impl& impl(const Session& session) { return *session.impl_; }
  static const Setup& setup(const Session& session) { return session.impl_->setup; }
};

ExecutorTraits executor_traits(const Session& session) {
  return SessionAccess::executor(session).traits();
}

ComputeType introspection::precision_of(const Session& session) {
  return SessionAccess::executor(session).precision();
}

void introspection::warm_up(const Session& session, const std::vector<std::string>& outputs) {
  const Setup& setup = SessionAccess::setup(session);
  try {
    SessionAccess::impl(session).warm_up(corner_samples(setup), {.outputs = outputs}, true);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::bad_input) {
      throw;
    }
    setup.diagnostics.warn(fmt::format(
        "warm_up() stopped at a made-up request, so give it real samples: {}", error.what()));
  }
}

std::vector<Pending> introspection::submit_and_recycle(const Session& session,
                                                       std::span<Tensors> requests,
                                                       const RunOptions& options) {
  if (options.stream) {
    return session.submit_all(
        {std::move_iterator(requests.begin()), std::move_iterator(requests.end())}, options);
  }
  return SessionAccess::impl(session).router.submit_and_recycle(requests, options);
}

std::vector<TensorInfo> introspection::inferred_outputs(const Session& session) {
  const ReferenceExecutor* const reference = SessionAccess::executor(session).reference();
  return reference == nullptr ? session.model().outputs() : reference->inferred_outputs();
}

}  // namespace shapelane
