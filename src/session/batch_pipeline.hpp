#pragma once

#include <memory>
#include <optional>

#include "packing/batch_runner.hpp"
#include "packing/padding_advisor.hpp"
#include "packing/row_runner.hpp"
#include "providers/device_monitor.hpp"
#include "scheduler/task.hpp"
#include "verify/batch_verifier.hpp"

namespace shapelane {

/// Runs the scheduler's batches on the executor (the loaded model): it pads and stacks the
/// requests, runs them, and splits the outputs. To check that batching and padding do not change
/// the outputs, it also runs some requests alone, unless graph analysis proves both safe or the
/// user trusts them. With sequence packing, it concatenates the tokens of the requests that allow
/// it instead of padding them. Thread-safe.
///
/// A job is a validated request with its batch size, its bucket (its sizes rounded up, which group
/// it with similar requests) and, once it has run, its result.
class BatchPipeline final : public BatchHandler {
 public:
  /// `setup` holds the model and its checked options. `row_executors` are the models that were
  /// rewritten for sequence packing, and is empty without packing. `setup` and all the executors
  /// must outlive the pipeline.
  BatchPipeline(const Setup& setup, Executor& executor, std::span<const RowExecutor> row_executors);

  /// True if one run may answer several requests.
  bool merges() const { return rows_ || policy_.merges(); }

  /// Turns a request into a job, which is batched and padded only as far as `policy` now allows.
  Job make_job(Request request) const;
  /// Wraps a job for the scheduler.
  std::unique_ptr<Task> make_task(Job job) const;

  /// Runs one job on this thread, and gives it its outputs or its failure.
  void run(Job& job) noexcept;

  /// The scheduler's interface. The tasks must come from `make_task`.
  std::optional<BatchCost> cost_of(const Task& task, const Sizes& bucket) const override;
  bool can_join_buckets() const override { return policy_.pads(); }
  void run(std::span<Task* const> tasks, bool saturated,
           Cancellation& cancellation) noexcept override;

  /// Has the executor compile or capture what jobs with these shapes will need. With `all_buckets`,
  /// it also does so for every bucket in the shape profiles, if there are at most 32, batches are
  /// padded to their buckets, and sequence packing is off.
  void warm_up(std::span<const Job> jobs, bool all_buckets);

  /// Says whether batching and padding are now in use. A failed check turns off the one at fault
  /// or, with `strict`, fails its batches.
  const BatchPolicy& policy() const { return policy_; }
  /// The object that compares batched requests with the same requests run alone. Null if graph
  /// analysis makes that unnecessary.
  BatchVerifier* verifier() const { return verifier_; }

  /// Fills in the executor's part of the report, and the state of the device, merging and padding.
  void describe(Report& report) const;

 private:
  std::unique_ptr<BatchExecutor> make_batch_executor();
  Job make_unpacked_job(Request request) const;
  void run_packed(std::span<Job* const> jobs) noexcept;
  void run_unpacked(Job& job) noexcept;

  const Setup& setup_;
  Executor& executor_;
  BatchLayout layout_;
  BatchPolicy policy_;
  BatchVerifier* verifier_{};
  std::unique_ptr<BatchExecutor> batch_executor_;
  DeviceMonitor monitor_;
  BatchRunner runner_;
  PaddingAdvisor advisor_;
  std::optional<RowRunner> rows_;
};

}  // namespace shapelane
