#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "scheduler/scheduler.hpp"
#include "session/batch_pipeline.hpp"
#include "session/request_checks.hpp"
#include "session/shape_log.hpp"

namespace shapelane {

/// Implements `Session`'s request functions on a given executor. It validates each request, and
/// then either queues the request with the scheduler or runs it on the caller's thread. The
/// comments in <shapelane/session.hpp> describe the functions that have the same names.
/// Thread-safe.
class Router {
 public:
  /// `provider` is the name of the executor's provider. `row_executors` run the model as rewritten
  /// for sequence packing, which puts several requests' tokens end to end in one sequence. It is
  /// empty if packing is off. The setup and the executors must outlive the router.
  Router(const Setup& setup, Executor& executor, std::string provider,
         std::span<const RowExecutor> row_executors = {});
  Router(const Router&) = delete;
  Router& operator=(const Router&) = delete;
  ~Router();

  Tensors run(const Tensors& inputs, const RunOptions& options);
  Pending submit(Tensors inputs, RunOptions options);
  std::vector<Pending> submit_all(std::vector<Tensors> requests, const RunOptions& options) {
    return submit_and_recycle(requests, options);
  }
  /// Like `submit_all`, but leaves a used map in each of `requests`, so that the caller can reuse
  /// its memory.
  std::vector<Pending> submit_and_recycle(std::span<Tensors> requests, const RunOptions& options);

  /// Prepares for requests that are shaped like `samples`. With `all_buckets`, on a device that
  /// pads to fixed sizes, it also prepares every such size in the user's shape ranges, unless there
  /// are over 32 or sequence packing is on.
  void warm_up(const std::vector<Tensors>& samples, const RunOptions& options, bool all_buckets);

  void close();

  Scheduler& scheduler() { return *scheduler_; }
  const BatchPipeline& pipeline() const { return pipeline_; }

  /// Fills in all of the report that can change after loading: lanes, counts, warnings and notes.
  void describe(Report& report) const;

 private:
  Job make_job(const Tensors& inputs, const RunOptions& options, bool alone = false) const;
  Job count_and_make_job(const Tensors& inputs, const RunOptions& options, bool alone = false);
  bool prepare_or_reject(const PendingPtr& request);

  const Setup& setup_;
  Executor& executor_;
  std::string provider_;
  SharedDimensions shared_dimensions_;
  /// True on a CPU with dynamic shapes if neither `batch` nor `pack` is in effect. `run` then works
  /// on the caller's thread and never merges. It pads only a request that is shorter than the shape
  /// ranges allow, and otherwise gives exactly ONNX Runtime's answer.
  bool run_skips_batching_;
  BatchPipeline pipeline_;
  std::shared_ptr<Scheduler> scheduler_;
  std::atomic<std::uint64_t> requests_{};
  std::optional<ShapeLog> shape_log_;
};

}  // namespace shapelane
