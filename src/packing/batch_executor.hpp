#pragma once

#include <optional>
#include <vector>

#include "packing/batch.hpp"
#include "packing/slices.hpp"

namespace shapelane {

/// The interface for running a stacked and padded batch, and for locating each request's part of
/// the outputs. `ProvenExecutor` does only that. `BatchVerifier` also checks a sample of the
/// batches against their requests run alone. Thread-safe.
///
/// Below, a *job* is one caller's request with its batching data, and `position` is an index among
/// the outputs that the request asked for.
class BatchExecutor {
 public:
  BatchExecutor() = default;
  BatchExecutor(const BatchExecutor&) = delete;
  BatchExecutor& operator=(const BatchExecutor&) = delete;
  virtual ~BatchExecutor() = default;

  /// Returns the batch's outputs, or throws if the model fails. Returns nothing if a check rejected
  /// the batch: batching or padding is then off for the session or for some of the jobs, and the
  /// caller must regroup the jobs.
  virtual std::optional<std::vector<Tensor>> run(const Batch& batch) = 0;

  /// Only verifies the batch, if a check is due. Unlike `run`, this also takes a batch whose shapes
  /// the device does not accept.
  virtual void check(const Batch& /*batch*/) {}

  /// The shape that one of a job's outputs has when the job runs alone.
  virtual Shape output_shape(const Job& job, std::size_t position) = 0;
  /// Where the job with index `job` starts in one of the batch's outputs.
  virtual BatchSlice slice_of(const Batch& batch, std::size_t job, std::size_t position) const = 0;

  /// True if padding is known to change the answers of jobs like this one, or if `output_shape`
  /// would have to run the job alone on the device anyway. The caller then runs the job alone,
  /// keeps those outputs as the job's result, and calls `learn_output_shapes`.
  virtual bool must_run_alone(const Job& /*job*/) const { return false; }
  /// Records the output shapes of a job that has run alone, for later calls of `output_shape`.
  virtual void learn_output_shapes(const Job& /*answered*/) {}
};

}  // namespace shapelane
