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

/// Runs the scheduler's batches on the executor. A *job* is a validated request with its batch size
/// and bucket. `BatchRunner` pads and stacks the requests, and splits the outputs. Unless the graph
/// analysis proves that batching keeps the answers, `BatchVerifier` compares some requests with the
/// same requests run alone. With sequence packing, `RowRunner` takes the requests that it can pack
/// instead. Thread-safe.
class BatchPipeline final : public BatchHandler {
 public:
  /// The setup and the executors must outlive the pipeline. `row_executors` is empty unless the
  /// session packs.
  BatchPipeline(const Setup& setup, Executor& executor, std::span<const RowExecutor> row_executors);

  /// True if one run may answer several requests.
  bool merges() const { return rows_ || policy_.merges(); }

  /// Turns a request into a job that merges and pads only as far as the policy now allows.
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

  /// Prepares the lanes for jobs like these or, with `all_buckets`, for every bucket in the
  /// profiles, if there are at most 32.
  void warm_up(std::span<const Job> jobs, bool all_buckets);

  const BatchPolicy& policy() const { return policy_; }
  /// Returns null if the session makes no sampled checks.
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
