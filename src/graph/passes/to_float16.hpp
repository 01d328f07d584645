#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/constants.hpp"
#include "graph/ir.hpp"

namespace shapelane::passes {

/// The result of `to_float16`.
struct Float16Graph {
  /// Has the original's inputs and outputs, and then more outputs, called *probes*. Each probe has
  /// one element, which is NaN if an overflow of float16 may have changed the other outputs.
  ir::Model model;
  /// The operator of each node that now computes in float16.
  std::vector<std::string> converted{};

  /// Nodes that still compute in float32.
  struct Kept {
    std::string reason;  ///< Continues "because".
    std::vector<std::string> operators;
  };
  std::vector<Kept> kept{};
};

/// Runs the convolutions and the products with weights in float16, together with the elementwise
/// operators, poolings and reshapes that follow them. It relies on the kernels of ONNX Runtime's
/// CUDA provider. Nodes that are not in float32 are left as they are.
Float16Graph to_float16(const ir::Model& model, ir::ConstantReader& reader);

/// Folds each float32 BatchNormalization into the weights of the convolution before it. ONNX
/// Runtime would do so after `to_float16`, from values that are already rounded.
std::optional<ir::Model> fold_batch_norms(const ir::Model& model, ir::ConstantReader& reader);

}  // namespace shapelane::passes
