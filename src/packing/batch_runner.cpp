#include "packing/batch_runner.hpp"

#include <algorithm>
#include <numeric>

#include "base/cancellation.hpp"
#include "base/text.hpp"
#include "providers/device_slicer.hpp"
#include "providers/float16_overflow.hpp"
#include "setup/setup.hpp"

namespace shapelane {
namespace {

constexpr std::size_t max_row_limits = 4096;

std::int64_t rows_of(std::span<Job* const> jobs) {
  return std::accumulate(jobs.begin(), jobs.end(), std::int64_t{},
                         [](std::int64_t rows, const Job* job) { return rows + job->rows; });
}

Sizes largest(std::span<Job* const> jobs, Sizes Job::*member) {
  Sizes sizes = jobs.front()->*member;
  for (const Job* job : jobs) {
    std::ranges::transform(sizes, job->*member, sizes.begin(), std::ranges::max);
  }
  return sizes;
}

std::vector<Job*> to_vector(std::span<Job* const> jobs) { return {jobs.begin(), jobs.end()}; }

/// Calls `function`, and makes any exception the failure of all the jobs.
template <class Function>
void fail_on_exception(std::span<Job* const> jobs, const Function& function) noexcept {
  try {
    function();
  } catch (...) {
    for (Job* job : jobs) {
      job->failure = Failure::current();
    }
  }
}

}  // namespace

BatchRunner::BatchRunner(const Setup& setup, const BatchLayout& layout, const BatchPolicy& policy,
                         Executor& executor, BatchExecutor& batch_executor, DeviceMonitor& monitor)
    : model_(setup.model),
      diagnostics_(setup.diagnostics),
      user_named_batch_(!setup.options.batch.empty()),
      layout_(layout),
      policy_(policy),
      executor_(executor),
      batch_executor_(batch_executor),
      monitor_(monitor) {}

void BatchRunner::run(std::span<Job* const> jobs) noexcept {
  // The work list stays empty unless the jobs cannot run as one batch.
  WorkList work;
  fail_on_exception(jobs, [&] { run_or_divide(jobs, work); });
  while (!work.empty()) {
    const Step step = std::move(work.back());
    work.pop_back();
    fail_on_exception(step.jobs, [&] {
      step.failed_rows == 0 ? run_or_divide(step.jobs, work) : lower_row_limit(step);
    });
  }
}

void BatchRunner::add_halves(std::span<Job* const> jobs, WorkList& work) {
  work.push_back({to_vector(jobs.subspan(jobs.size() / 2))});
  work.push_back({to_vector(jobs.first(jobs.size() / 2))});
}

/// Runs the jobs as one batch, or adds smaller groups of them to the work list.
void BatchRunner::run_or_divide(std::span<Job* const> jobs, WorkList& work) {
  Job& first = *jobs.front();
  if (first.request.cancellation != nullptr) {
    first.request.cancellation->throw_if_requested();
  }
  if (first.mode == Job::Mode::alone) {
    std::ranges::for_each(jobs, [&](Job* job) { run_alone(*job); });
    return;
  }
  const bool to_bucket =
      policy_.pads() &&
      (layout_.pads_to_buckets() || layout_.is_below_profiles(first, largest(jobs, &Job::sizes)));
  const Sizes sizes = largest(jobs, to_bucket ? &Job::bucket : &Job::sizes);
  if (divide_if_incompatible(jobs, sizes, work)) {
    return;
  }
  const std::int64_t given = rows_of(jobs);
  const std::int64_t limit = row_limit(sizes);
  const std::int64_t rounded =
      policy_.merges() ? layout_.cost_of(first, sizes).round_up(given) : given;
  const bool too_large = rounded == 0 || rounded > limit;
  const std::int64_t rows = too_large ? given : rounded;
  if (jobs.size() > 1 && too_large) {
    add_halves(jobs, work);
  } else if (jobs.size() == 1 && (limit == 0 || (rows == given && sizes == first.sizes))) {
    run_alone(first);
  } else {
    run_batch(jobs, rows, sizes, work);
  }
}

/// Returns false if all the jobs may share a batch. A check may have turned off merging or padding
/// since they were queued, or the batch executor may need some of them to run alone.
bool BatchRunner::divide_if_incompatible(std::span<Job* const> jobs, const Sizes& sizes,
                                         WorkList& work) {
  const auto runs_alone = [&](const Job* job) { return batch_executor_.must_run_alone(*job); };
  const auto needs_padding = [&](const Job* job) { return job->sizes != sizes; };
  const bool by_own_size = !policy_.pads() && std::ranges::any_of(jobs, needs_padding);
  if (!by_own_size && (jobs.size() == 1 || policy_.merges()) &&
      std::ranges::none_of(jobs, runs_alone)) {
    return false;
  }
  WorkList steps;
  std::map<Sizes, std::vector<Job*>> groups;
  for (Job* job : jobs) {
    if (runs_alone(job)) {
      run_alone(*job);
      if (!job->failure) {
        batch_executor_.learn_output_shapes(*job);
      }
    } else if (!policy_.merges()) {
      steps.push_back({{job}});
    } else {
      groups[by_own_size ? job->sizes : sizes].push_back(job);
    }
  }
  for (auto& [key, group] : groups) {
    steps.push_back({std::move(group)});
  }
  std::move(steps.rbegin(), steps.rend(), std::back_inserter(work));
  return true;
}

void BatchRunner::run_batch(std::span<Job* const> jobs, std::int64_t rows, const Sizes& sizes,
                            WorkList& work) {
  try {
    const Batch batch(layout_, jobs, rows, sizes, {.allocator = &executor_});
    if (const std::optional<std::vector<Tensor>> outputs = batch_executor_.run(batch)) {
      monitor_.note_success(batch.request());
      unpack(batch, *outputs);
    } else {
      // A check has turned something off, so the next attempt merges or pads less.
      work.push_back({to_vector(jobs)});
    }
  } catch (const UnsafeBatchError&) {
    throw;
  } catch (const Float16Overflow&) {
    add_halves(jobs, work);
  } catch (const std::exception&) {
    work.push_back({to_vector(jobs), rows, sizes});
    if (jobs.size() > 1) {
      add_halves(jobs, work);
    } else {
      jobs.front()->mode = Job::Mode::alone;
      work.push_back({to_vector(jobs)});
    }
  }
}

void BatchRunner::unpack(const Batch& batch, const std::vector<Tensor>& outputs) {
  const std::span<Job* const> jobs = batch.jobs();
  // The outputs that callers get views of, in place of copies.
  std::vector<std::shared_ptr<const Tensor>> shared(outputs.size());
  for (std::size_t i = 0; i < outputs.size() && executor_.allows_output_views(); ++i) {
    if (jobs.size() > 1 || outputs[i].bytes() >= min_zero_copy_bytes) {
      shared[i] = std::make_shared<Tensor>(outputs[i]);
    }
  }
  // For each output that is in device memory, the part of each job.
  std::map<std::size_t, std::vector<Tensor>> on_device;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].device() != Device{}) {
      Sizes rows(jobs.size());
      std::ranges::transform(jobs, rows.begin(), &Job::rows);
      const std::size_t axis = batch_executor_.slice_of(batch, 0, i).axis;
      on_device[i] = executor_.slicer()->split(outputs[i], axis, rows);
    }
  }
  for (std::size_t j = 0; j < jobs.size(); ++j) {
    fail_on_exception(jobs.subspan(j, 1), [&] {
      Job& job = *jobs[j];
      std::vector<Tensor> own(outputs.size());
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        Shape shape = batch_executor_.output_shape(job, i);
        const BatchSlice slice = batch_executor_.slice_of(batch, j, i);
        require_buffer_fits(model_, job.request.outputs[i], shape);
        if (!slice_fits(shape, outputs[i], slice)) {
          fail(ErrorCode::failed,
               fmt::format("output {} is {} in a batch, which cannot be cut back to {}",
                           quote(model_.outputs()[job.request.outputs[i].index].name),
                           describe(outputs[i].shape()), describe(shape)));
        }
        own[i] = on_device.contains(i) ? std::move(on_device[i][j])
                 : shared[i]           ? view_slice(shared[i], slice, std::move(shape))
                                       : read_slice(outputs[i], slice, std::move(shape));
      }
      deliver(job, std::move(own));
    });
  }
}

void BatchRunner::run_alone(Job& job) {
  try {
    job.outputs = executor_.run(job.request);
    monitor_.note_success(job.request);
  } catch (...) {
    job.failure = monitor_.diagnose(Failure::current(), job.request);
  }
}

void BatchRunner::lower_row_limit(const Step& failed) {
  if (std::ranges::any_of(failed.jobs, [](const Job* job) { return job->failure.has_value(); })) {
    return;
  }
  // No request was at fault, so the batch was too large for the device's memory or for the model.
  const std::int64_t rows = failed.failed_rows;
  const bool merged = rows > failed.jobs.front()->rows;
  {
    const std::lock_guard lock(mutex_);
    if (row_limits_.size() == max_row_limits) {
      row_limits_.clear();
    }
    std::int64_t& limit = row_limits_.try_emplace(failed.failed_sizes, rows).first->second;
    limit = std::min(limit, merged ? rows / 2 : 0);
  }
  if (merged) {
    const std::string message =
        "a batch failed where its requests alone did not, so its bucket now takes smaller ones\n"
        "  if memory is short, lower --batch-budget";
    user_named_batch_ ? diagnostics_.warn(message) : diagnostics_.note(message);
  } else {
    diagnostics_.note("the model fails on a bucket's shapes, so requests for it keep their own");
  }
}

std::int64_t BatchRunner::row_limit(const Sizes& sizes) const {
  const std::lock_guard lock(mutex_);
  const auto found = row_limits_.find(sizes);
  return found == row_limits_.end() ? INT64_MAX : found->second;
}

}  // namespace shapelane
