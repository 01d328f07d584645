#include "session/batch_pipeline.hpp"

#include <algorithm>
#include <utility>

#include "packing/proven_executor.hpp"
#include "packing/splitting.hpp"
#include "packing/warm_up.hpp"
#include "setup/setup.hpp"

namespace shapelane {
namespace {

/// A job as the scheduler holds it.
class JobTask final : public Task {
 public:
  JobTask(const Model& model, Job own) : job(std::move(own)), model_(model) {
    if (job.mode == Job::Mode::batched || job.mode == Job::Mode::packed) {
      batch_key = job.batch_key;
      bucket = job.bucket;
      rows = job.mode == Job::Mode::packed ? job.room : job.rows;
    }
  }

  Result take_result() override {
    Result result{.failure = failure_of(job)};
    if (!result.failure) {
      result.outputs = take_outputs(model_, job);
    }
    // The task is freed much later, so release what may be large. A key can hold a whole input.
    std::exchange(job.outputs, {});
    std::exchange(job.batch_key, {});
    job.request.downloads.reset();
    return result;
  }

  std::size_t object_bytes() const override { return sizeof *this; }

  Job job;

 private:
  const Model& model_;
};

}  // namespace

BatchPipeline::BatchPipeline(const Setup& setup, Executor& executor,
                             std::span<const RowExecutor> row_executors)
    : setup_(setup),
      executor_(executor),
      layout_(setup, executor.traits()),
      policy_(setup, layout_),
      batch_executor_(make_batch_executor()),
      monitor_(executor, setup.diagnostics, !setup.options.custom_op_libraries.empty()),
      runner_(setup, layout_, policy_, executor, *batch_executor_, monitor_),
      advisor_(setup, layout_) {
  if (!row_executors.empty()) {
    rows_.emplace(setup, row_executors);
  }
  if (!setup.options.pad.empty() && !setup.padded.empty() && !layout_.has_padding()) {
    setup.diagnostics.note(
        "nothing is padded, as nothing is merged and the device takes each shape as it is");
  }
}

Job BatchPipeline::make_job(Request request) const {
  if (!rows_) {
    return make_unpacked_job(std::move(request));
  }
  if (rows_->admit(request)) {
    return rows_->make_job(std::move(request));
  }
  Job job = make_unpacked_job(std::move(request));
  if (is_outline(setup_.model)) {
    job.error_context = "the request cannot be packed, as packing is " + setup_.packing.reason;
  }
  return job;
}

Job BatchPipeline::make_unpacked_job(Request request) const {
  Job job = layout_.make_job(std::move(request));
  if (!policy_.pads()) {
    job.bucket = job.sizes;
  }
  if (job.mode == Job::Mode::batched && !policy_.pads() &&
      (!policy_.merges() || layout_.is_below_profiles(job, job.sizes))) {
    job.mode = Job::Mode::alone;
  }
  return job;
}

std::unique_ptr<Task> BatchPipeline::make_task(Job job) const {
  return std::make_unique<JobTask>(setup_.model, std::move(job));
}

void BatchPipeline::run(Job& job) noexcept {
  Job* const only = &job;
  job.mode == Job::Mode::packed ? run_packed({&only, 1}) : run_unpacked(job);
}

void BatchPipeline::run_packed(std::span<Job* const> jobs) noexcept {
  for (Job* job : rows_->run(jobs)) {
    *job = make_unpacked_job(std::move(job->request));
    run_unpacked(*job);
    if (!job->failure) {
      setup_.diagnostics.note("a request failed or gave a NaN in a packed row, so it ran unpacked");
    }
  }
}

void BatchPipeline::run_unpacked(Job& job) noexcept {
  if (job.mode != Job::Mode::split) {
    Job* const only = &job;
    runner_.run({&only, 1});
    return;
  }
  try {
    run_split(job, setup_, layout_, policy_, *batch_executor_, runner_);
  } catch (...) {
    job.failure = Failure::current();
  }
}

std::optional<BatchCost> BatchPipeline::cost_of(const Task& task, const Sizes& bucket) const {
  const Job& job = static_cast<const JobTask&>(task).job;
  if (job.mode == Job::Mode::packed) {
    return rows_->cost();
  }
  if (!policy_.merges()) {
    return std::nullopt;
  }
  return layout_.cost_of(job, bucket);
}

void BatchPipeline::run(std::span<Task* const> tasks, bool saturated,
                        Cancellation& cancellation) noexcept {
  std::vector<Job*> jobs;
  jobs.reserve(tasks.size());
  for (Task* task : tasks) {
    Job& job = static_cast<JobTask*>(task)->job;
    job.request.saturated = saturated;
    job.request.cancellation = &cancellation;
    if (policy_.merges() && policy_.pads() && !rows_) {
      advisor_.observe(job);
    }
    jobs.push_back(&job);
  }
  if (jobs.front()->mode == Job::Mode::packed) {
    run_packed(jobs);
  } else {
    jobs.size() == 1 ? run_unpacked(*jobs.front()) : runner_.run(jobs);
  }
}

void BatchPipeline::warm_up(std::span<const Job> jobs, bool all_buckets) {
  const auto is_packed = [](const Job& job) { return job.mode == Job::Mode::packed; };
  if (const auto packed = std::ranges::find_if(jobs, is_packed); packed != jobs.end()) {
    rows_->warm_up(*packed);
  }
  std::vector<Job> others;
  std::ranges::remove_copy_if(jobs, std::back_inserter(others), is_packed);
  // With no setup, a session may only ever see lone requests, and must then stay small.
  shapelane::warm_up(
      executor_, layout_, policy_, others,
      {.all_buckets = all_buckets && !rows_, .all_batch_sizes = !setup_.options.batch.empty()});
}

void BatchPipeline::describe(Report& report) const {
  // Read this first, so that the executor's count includes every discarded run.
  const std::uint64_t discarded = verifier_ != nullptr ? verifier_->discarded_runs() : 0;
  executor_.describe(report);
  policy_.describe(report);
  report.device_error = monitor_.error();
  if (rows_) {
    report.packed = !rows_->has_stopped();
    report.merging = policy_.merges() ? report.merging : "proven";
    report.device_error = report.device_error.empty() ? rows_->device_error() : report.device_error;
  }
  report.executions -= discarded;
  report.warm_up_runs += discarded + (verifier_ != nullptr ? verifier_->reference_runs() : 0);
}

std::unique_ptr<BatchExecutor> BatchPipeline::make_batch_executor() {
  if (policy_.is_proven()) {
    return std::make_unique<ProvenExecutor>(executor_,
                                            setup_.analysis ? &*setup_.analysis : nullptr);
  }
  auto verifier = std::make_unique<BatchVerifier>(setup_, layout_, policy_, executor_);
  verifier_ = verifier.get();
  return verifier;
}

}  // namespace shapelane
