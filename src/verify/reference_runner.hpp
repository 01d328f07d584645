#pragma once

#include <atomic>
#include <cmath>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "packing/batch.hpp"
#include "packing/slices.hpp"
#include "tensor/error_scale.hpp"
#include "verify/output_shapes.hpp"

namespace shapelane {

/// How a request's answer in a batch differs from its answer alone.
struct Mismatch {
  std::string description;  ///< Completes the phrase "it changes ...".
  double error{HUGE_VAL};   ///< The relative error, or infinity if the shape or type differs.
  /// True if the answer is near zero, and the output's typical magnitude is not yet known.
  bool lacks_scale{};
};

/// Makes the extra runs that verify batching and padding, and compares their outputs. A request's
/// reference answer is its outputs when it runs alone, neither batched nor padded. From those runs
/// this class also learns each output's shape, batch axis and typical magnitude. Thread-safe.
///
/// Below, a job is one request of a batch, and an integer `job` is its index in the batch.
/// `position` is an index among the outputs that the request asked for.
class ReferenceRunner {
 public:
  /// `setup` holds the model and its checked options, and `layout` says which axes are batched and
  /// padded. If `executor` cannot give reference answers, this loads the model on the CPU as well,
  /// provided that the ONNX file is there. Every argument must outlive the runner.
  ReferenceRunner(const Setup& setup, const BatchLayout& layout, Executor& executor);
  ~ReferenceRunner();

  /// True if reference answers come from the device that answers requests.
  bool runs_on_device() const { return can_run() && cpu_ == nullptr; }

  /// False for a model that was compiled ahead of time and is loaded without its ONNX file. Shapes
  /// and batch axes then come from the model's declared outputs.
  bool can_run() const { return reference_ != nullptr; }

  /// True if the job's output shapes, and the batch axes found so far, are as the model declares.
  bool is_as_declared(const Job& job);

  /// Runs a request, or a whole batch, as it is, and returns host outputs. Throws unless `can_run`.
  std::vector<Tensor> run(const Request& request);
  /// Runs `job` by itself but padded to `sizes`. The outputs keep their padding.
  std::vector<Tensor> run_padded(Job* job, const Sizes& sizes);

  OutputShapes& shapes() { return shapes_; }
  const OutputShapes& shapes() const { return shapes_; }

  /// The shape of one of the job's outputs. This runs the job alone if the shape is not yet known.
  Shape output_shape(const Job& job, std::size_t position);

  /// Finds the batch axis of each of the batch's `outputs`. Returns an explanation if an output has
  /// no such axis, and nothing on success.
  std::optional<std::string> find_batch_axes(const Batch& batch,
                                             const std::vector<Tensor>& outputs);

  /// Where a job starts in one of the batch's outputs. Call `find_batch_axes` first.
  BatchSlice slice_of(const Batch& batch, std::size_t job, std::size_t position) const;

  /// Copies a job's slices out of a batch's outputs, in the shapes of the job's answer `alone`. An
  /// output that is too small for its slice gives an empty tensor.
  std::vector<Tensor> slices_of(const Batch& batch, const std::vector<Tensor>& outputs,
                                std::size_t job, const std::vector<Tensor>& alone) const;

  /// Adds a job's reference answer to the estimate of each output's typical magnitude.
  void observe(const Job& job, const std::vector<Tensor>& alone);

  /// Compares `actual`, cut back to the shapes of `expected`, within the tolerance. Returns the
  /// first mismatch, or nothing if all outputs agree.
  std::optional<Mismatch> compare(const Job& job, const std::vector<Tensor>& actual,
                                  const std::vector<Tensor>& expected) const;

  /// True if the mismatch comes from the device's reduced precision, because the same batch is
  /// right in float32 on the CPU. `compare` then allows errors of up to twice that size. An error
  /// above 0.05 is never attributed to precision.
  bool vanishes_in_float32(const Batch& batch, std::size_t job, const Mismatch& mismatch);

  std::uint64_t runs() const { return runs_; }

 private:
  struct CpuModel;

  std::optional<Mismatch> compare(const Job& job, const std::vector<Tensor>& actual,
                                  const std::vector<Tensor>& expected, double noise,
                                  double min_tolerance) const;

  const Setup& setup_;
  const BatchLayout& layout_;
  std::unique_ptr<CpuModel> cpu_;
  ReferenceExecutor* reference_;
  bool is_accelerator_;  ///< True if reference answers come from an accelerator.
  /// The tolerance that the model's own arithmetic needs, whatever the types of its outputs.
  double noise_;
  std::atomic<double> max_rounding_error_{};  ///< The largest error that has vanished in float32.
  std::once_flag float32_cpu_loaded_;
  std::unique_ptr<CpuModel> float32_cpu_;
  mutable std::mutex mutex_;
  std::vector<ErrorScale> scales_;  ///< One entry for each of the model's outputs.
  OutputShapes shapes_;
  /// One entry for each of the model's outputs, which is negative until the axis is found.
  std::vector<std::atomic<int>> batch_axes_;
  std::atomic<std::uint64_t> runs_{};
};

}  // namespace shapelane
