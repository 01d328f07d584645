#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "batching/batch.hpp"
#include "batching/boxes.hpp"
#include "batching/output_shapes.hpp"

namespace shapelane {

/// What a request gives alone, which is the standard that batches are held to: its values, its
/// shapes, and where it lies in a batch's outputs. Thread-safe.
class Standard {
 public:
  /// Loads the model on the CPU too, if `executor` cannot be its own reference.
  Standard(const Setup& setup, const Layout& layout, Executor& executor);

  /// Whether these runs are on the device that answers requests.
  bool is_the_device() const { return can_run() && cpu_ == nullptr; }

  /// False for a compiled folder without its ONNX file. It then goes by the declarations alone.
  bool can_run() const { return reference_ != nullptr; }

  /// Whether those gave the shapes of the job's outputs, and their batch axes as far as found.
  bool is_as_declared(const Job& job);

  std::vector<Tensor> run(const Request& request);

  /// `job` by itself, padded to `sizes` with its pad values or with `junk`, and not cut back.
  std::vector<Tensor> run_padded(Job* job, const Sizes& sizes, std::span<const double> junk = {});

  OutputShapes& shapes() { return shapes_; }

  /// The shape of the job's output with this position, from a run alone if need be.
  Shape shape_of(const Job& job, std::size_t position);

  /// Finds the axis along which each output stacks its rows. Says so if one has none.
  std::optional<std::string> find_batch_axes(const Batch& batch,
                                             const std::vector<Tensor>& outputs);

  /// Where a job lies in the batch's output with this position, once its axis is found.
  Spot spot_of(const Batch& batch, std::size_t job, std::size_t position) const;

  /// How `actual`, cut back to the shapes of `expected`, differs beyond the tolerance, if it does.
  std::optional<std::string> difference(const Job& job, const std::vector<Tensor>& actual,
                                        const std::vector<Tensor>& expected) const;

  std::uint64_t runs() const { return runs_; }

 private:
  const Setup& setup_;
  const Layout& layout_;
  std::unique_ptr<Setup> untraced_;
  std::unique_ptr<Executor> cpu_;
  Reference* reference_;
  /// The tolerance that the model's own arithmetic needs, whatever its outputs' types.
  double noise_;
  OutputShapes shapes_;
  /// By output; negative until found.
  std::vector<std::atomic<int>> batch_axes_;
  std::atomic<std::uint64_t> runs_{};
};

}  // namespace shapelane
