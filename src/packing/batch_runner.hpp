#pragma once

#include <map>
#include <mutex>
#include <span>

#include "packing/batch_executor.hpp"
#include "packing/batch_policy.hpp"
#include "providers/device_monitor.hpp"

namespace shapelane {

/// Merges (stacks) and pads requests into batches, runs the batches, and slices each request's
/// outputs out of the result. A *job* is one request with its batching data and, afterwards, its
/// result. If a batch fails, each half of it is retried in the same way, so that a bad request
/// fails alone. If every retry succeeds, later batches of those sizes are kept smaller. Two errors
/// are not retried, and fail the whole batch: a cancellation, and an `UnsafeBatchError`, which
/// means that batching changed an answer under `strict`, or could not be checked. Thread-safe.
class BatchRunner {
 public:
  /// `setup` has the model and its options, `layout` the batched and padded axes, and `policy` says
  /// whether merging and padding are on. Batches go to `batch_executor`, and jobs that are neither
  /// merged nor padded go straight to `executor`. `monitor` distinguishes device failures from bad
  /// requests. Every argument must outlive the runner.
  BatchRunner(const Setup& setup, const BatchLayout& layout, const BatchPolicy& policy,
              Executor& executor, BatchExecutor& batch_executor, DeviceMonitor& monitor);

  /// Gives each job its outputs or its failure. There must be at least one job. The jobs must have
  /// equal `batch_key`s, which means that they are compatible. No job may exceed the largest batch
  /// size by itself (such a job has the mode `Job::Mode::split`).
  void run(std::span<Job* const> jobs) noexcept;

 private:
  /// An entry in the work list: jobs that are still to be run together.
  struct Step {
    std::vector<Job*> jobs;
    /// If this is not 0, the jobs failed as a batch of this many rows and have since been retried
    /// in halves. The entry then runs nothing. If every retry succeeded, it lowers the batch size
    /// limit for `failed_sizes`.
    std::int64_t failed_rows{};
    Sizes failed_sizes{};
  };
  /// A stack, whose last step is the next to run.
  using WorkList = std::vector<Step>;

  static void add_halves(std::span<Job* const> jobs, WorkList& work);
  void run_or_divide(std::span<Job* const> jobs, WorkList& work);
  bool divide_if_incompatible(std::span<Job* const> jobs, const Sizes& sizes, WorkList& work);
  void run_batch(std::span<Job* const> jobs, std::int64_t rows, const Sizes& sizes, WorkList& work);
  void unpack(const Batch& batch, const std::vector<Tensor>& outputs);
  void run_alone(Job& job);
  void lower_row_limit(const Step& failed);
  std::int64_t row_limit(const Sizes& sizes) const;

  const Model& model_;
  Diagnostics& diagnostics_;
  /// True if the user set the option `batch`. Lowering a batch size limit then gives a warning.
  bool user_named_batch_;
  const BatchLayout& layout_;
  const BatchPolicy& policy_;
  Executor& executor_;
  BatchExecutor& batch_executor_;
  DeviceMonitor& monitor_;
  mutable std::mutex mutex_;
  /// Batch size limits, keyed by padded sizes. A limit is set when a batch fails although its
  /// requests succeed when retried. With a limit of 0, requests are not even padded to those sizes.
  std::map<Sizes, std::int64_t> row_limits_;
};

}  // namespace shapelane
