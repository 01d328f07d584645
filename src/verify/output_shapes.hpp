#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "setup/buckets.hpp"

namespace shapelane {

/// Predicts the shapes that a request's outputs have when it runs alone, so that a batch's padded
/// outputs can be cut back to them. It relies on ONNX shape inference. If that gives no shape for
/// an output, or a real run contradicts it, the shape comes from an earlier run with the same input
/// shapes. Thread-safe.
class OutputShapes {
 public:
  /// `inferred` holds the model's output declarations, completed by shape inference.
  OutputShapes(const Model& model, const std::vector<TensorInfo>& inferred);

  /// Returns nothing if the shape is not known yet. `output` is an index among the model's outputs.
  std::optional<Shape> find(const Request& request, std::size_t output) const;
  /// True if the shape of every output that the request asks for is known.
  bool knows(const Request& request) const;

  /// Remembers those shapes of a real run's `outputs` that inference does not predict.
  void learn(const Request& request, std::span<const Tensor> outputs);

 private:
  /// An output's axis, which either has a fixed size or is as long as an input's axis.
  struct Axis {
    std::optional<std::int64_t> size;
    std::size_t input;
    std::size_t axis;
  };

  /// The inferred shape of one output.
  struct Rule {
    std::vector<Axis> axes;
    std::atomic<bool> holds{};  ///< False if inference gave no shape, or a run has contradicted it.
  };

  Shape infer(const Request& request, std::size_t output) const;

  std::vector<Rule> rules_;
  mutable std::mutex mutex_;
  std::map<std::pair<Shapes, std::size_t>, Shape> seen_;
};

}  // namespace shapelane
