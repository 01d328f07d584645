#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/fused_operators.hpp"
#include "graph/symbolic/evaluator.hpp"

/// Finds the layers of a float32 transformer, and replaces them with the custom float16 operators
/// of graph/fused_operators.hpp.
namespace shapelane::fusion {

using symbolic::Ref;

/// A linear layer, `MatMul(input, weight) + bias`, or a contiguous range of its output columns.
struct Linear {
  Ref input;   ///< [batch, length, K]
  Ref weight;  ///< A constant of [K, N] or, if `is_transposed`, of [N, K].
  bool is_transposed;
  Ref bias;              ///< A constant with N elements, or null.
  std::int64_t first;    ///< The first column.
  std::int64_t columns;  ///< The number of columns.
};

/// `activation(linear)`, times `gate` if there is one.
struct ActivatedLinear {
  Linear linear;
  fused::Activation activation;
  std::optional<Linear> gate{};
};

/// `linear + residual`, where the residual may be null.
struct LinearSum {
  Linear linear;
  Ref residual;
};

/// A layer norm or an RMS norm over the last axis. `scale` and `shift` are constants, or null.
struct Norm {
  Ref input;
  Ref scale;
  Ref shift;
  double epsilon;
  bool is_rms;
};

/// Pattern-matches a transformer's per-token layers: linear layers, activations, residual sums and
/// norms. Each `as_` function takes a tensor, and returns the layer that computes it, or nothing if
/// there is no such layer with sizes that the fused operators support. A `Ref`, or *value*, is a
/// tensor of the graph with its symbolic shape.
class Layers {
 public:
  /// `program` must be the result of symbolic shape inference on `graph`, and `evaluator` computes
  /// its elements. All the arguments must outlive this.
  Layers(const ir::Graph& graph, const symbolic::Program& program, symbolic::Evaluator& evaluator);

  symbolic::Evaluator& evaluator() const { return evaluator_; }
  Ref value(const std::string& name) const { return program_.by_name.at(name); }
  /// The value's first name in the graph. Nodes such as Identity give it more names.
  const std::string& name_of(Ref value) const { return names_[value->id]; }
  /// True if the value may depend on the elements of the model's inputs, not only on their shapes.
  bool varies(Ref value) const { return varies_[value->id]; }
  /// The inputs of the node that computes `value`. Empty unless that is the ONNX operator `op`.
  std::vector<Ref> inputs_of(Ref value, std::string_view op) const;

  std::optional<Linear> as_linear(Ref value) const;
  /// Like `as_linear`, but `value` may have its batch and length flattened into one axis, and its
  /// number of columns need not be a multiple of `fused::channel_multiple`.
  std::optional<Linear> as_linear_rows(Ref value) const;
  std::optional<ActivatedLinear> as_activated(Ref value) const;
  std::optional<LinearSum> as_linear_sum(Ref value) const;
  std::optional<Norm> as_norm(Ref value) const;

 private:
  /// If `value` is `op(tensor, vector)`, for a constant vector along the last axis, this sets
  /// `value` to the tensor and returns the vector. Otherwise it returns null.
  Ref skip_vector(Ref& value, std::string_view op) const;
  Ref before_flattening(Ref value) const;
  std::optional<Linear> as_product(Ref value) const;
  std::optional<ActivatedLinear> as_ungated(Ref value) const;
  std::optional<Norm> as_spelled_out_norm(Ref value) const;
  Ref averaged_over_channels(Ref value) const;
  std::optional<double> as_scalar(Ref value) const;

  const symbolic::Program& program_;
  symbolic::Evaluator& evaluator_;
  std::vector<std::string> names_;  ///< By `Value::id`. Empty for a node's intermediate result.
  std::vector<bool> varies_;
};

}  // namespace shapelane::fusion
