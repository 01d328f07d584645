#include "session/router.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "setup/setup.hpp"

namespace shapelane {
namespace {

/// The default queue is long enough to fill a batch in every bucket.
constexpr std::int64_t default_queue_limit = 8192;
constexpr std::int64_t default_queue_limit_on_host = 1024;
constexpr std::size_t default_queue_bytes = std::size_t{256} << 20U;

Scheduler::Limits scheduler_limits(const SessionOptions& options, const ExecutorTraits& traits) {
  return {
      .concurrent_batches = traits.workers,
      // On the host, extra threads for callbacks would only take cores from the workers.
      .threads = traits.on_host ? traits.workers : 2 * traits.workers,
      .queued_requests = static_cast<std::size_t>(options.queue_limit.value_or(
          traits.on_host ? default_queue_limit_on_host : default_queue_limit)),
      .queued_bytes = options.queue_limit ? SIZE_MAX : default_queue_bytes,
  };
}

}  // namespace

Router::Router(const Setup& setup, Executor& executor, std::string provider,
               std::span<const RowExecutor> row_executors)
    : setup_(setup),
      executor_(executor),
      provider_(std::move(provider)),
      shared_dimensions_(setup.model),
      run_skips_batching_(setup.options.batch.empty() && row_executors.empty() &&
                          executor.traits().on_host &&
                          executor.traits().new_shapes == ExecutorTraits::NewShapes::free),
      pipeline_(setup, executor, row_executors),
      scheduler_(std::make_shared<Scheduler>(pipeline_,
                                             scheduler_limits(setup.options, executor.traits()))) {
  if (!setup.options.shape_log.empty()) {
    shape_log_.emplace(setup.options.shape_log, setup.model, setup.diagnostics);
  }
}

Router::~Router() { scheduler_->stop(); }

Tensors Router::run(const Tensors& inputs, const RunOptions& options) {
  if (pipeline_.merges() && !run_skips_batching_) {
    const auto request = std::make_shared<Pending::Impl>(inputs, options);
    if (prepare_or_reject(request)) {
      scheduler_->run_or_submit(request);
    }
    return Pending(request).get();
  }
  Job job = count_and_make_job(inputs, options, run_skips_batching_);
  scheduler_->require_open(options);
  pipeline_.run(job);
  if (const std::optional<Failure> failure = failure_of(job)) {
    failure->raise();
  }
  return take_outputs(setup_.model, job);
}

Pending Router::submit(Tensors inputs, RunOptions options) {
  auto request = std::make_shared<Pending::Impl>(std::move(inputs), std::move(options));
  if (prepare_or_reject(request)) {
    scheduler_->submit({&request, 1});
  }
  return Pending(std::move(request));
}

std::vector<Pending> Router::submit_and_recycle(std::span<Tensors> requests,
                                                const RunOptions& options) {
  if (!options.buffers.empty()) {
    fail(ErrorCode::bad_input,
         "submit_all takes no buffers, as every request would write to the same ones",
         "give each request its own with submit");
  }
  std::vector<Pending> all;
  std::vector<PendingPtr> valid;
  all.reserve(requests.size());
  valid.reserve(requests.size());
  DeferredFreeList ended = scheduler_->take_deferred_frees(requests.size());
  for (Tensors& inputs : requests) {
    Tensors emptied = ended.pop().free_all_but_inputs();
    auto request =
        std::make_shared<Pending::Impl>(std::exchange(inputs, std::move(emptied)), options);
    all.emplace_back(request);
    if (prepare_or_reject(request)) {
      valid.push_back(std::move(request));
    }
  }
  scheduler_->submit(valid);
  return all;
}

void Router::warm_up(const std::vector<Tensors>& samples, const RunOptions& options,
                     bool all_buckets) {
  std::vector<Job> jobs;
  for (const Tensors& sample : samples) {
    for (Request::Output& output : jobs.emplace_back(make_job(sample, options)).request.outputs) {
      output.buffer = nullptr;
    }
  }
  pipeline_.warm_up(jobs, all_buckets);
}

void Router::close() {
  scheduler_->close();
  if (shape_log_) {
    shape_log_->flush();
  }
}

void Router::describe(Report& report) const {
  pipeline_.describe(report);
  setup_.diagnostics.copy_to(report);
  report.requests = requests_;
  report.queued = scheduler_->queued();
}

Job Router::make_job(const Tensors& inputs, const RunOptions& options, bool alone) const {
  Request request = check_request(setup_, executor_.device(), inputs, options);
  if (options.performance_mode) {
    // The round trip through a string refuses a value outside the enum before QNN sees it.
    request.performance_mode =
        to_string(from_string<Qnn::PerformanceMode>(to_string(*options.performance_mode)));
    if (provider_ != "qnn") {
      setup_.diagnostics.note("a request's performance mode has no effect, as only qnn has one");
    }
  }
  std::optional<SizeConflict> conflict = shared_dimensions_.find_conflict(request);
  const auto to_job = [&] {
    return alone && fits_a_profile(setup_, request) ? Job{std::move(request)}
                                                    : pipeline_.make_job(std::move(request));
  };
  if (!conflict) {
    Job job = to_job();
    if (std::string limit = describe_exceeded_limit(setup_, job.request); !limit.empty()) {
      job.error_context = std::move(limit);
    }
    return job;
  }
  // ONNX says that axes with one name have one size, yet many exported models reuse a name for
  // sizes that differ. A conflict is therefore an error only under `strict`, if the user's setup
  // names the dimension, or if the model itself then fails.
  const auto names_it = [&](const Profile& profile) {
    return profile.ranges().contains(conflict->dimension);
  };
  if (setup_.options.strict ||
      (!setup_.options.batch.empty() && setup_.batched.contains(conflict->dimension)) ||
      std::ranges::any_of(setup_.options.profiles, names_it)) {
    fail(ErrorCode::bad_input, conflict->description);
  }
  setup_.diagnostics.warn(fmt::format("a request gave the dimension {} two different sizes",
                                      quote(conflict->dimension)));
  Job job = to_job();
  job.error_context = std::move(conflict->description);
  return job;
}

Job Router::count_and_make_job(const Tensors& inputs, const RunOptions& options, bool alone) {
  ++requests_;
  Job job = make_job(inputs, options, alone);
  if (shape_log_) {
    shape_log_->count(job.request);
  }
  return job;
}

/// Gives a valid request its task and returns true. An invalid request is ended with its error.
bool Router::prepare_or_reject(const PendingPtr& request) {
  try {
    request->task = pipeline_.make_task(count_and_make_job(request->inputs, request->options));
    return true;
  } catch (const Error&) {
    reject(request, Failure::current());
    return false;
  }
}

}  // namespace shapelane
