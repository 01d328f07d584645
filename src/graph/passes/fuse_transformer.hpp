#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/constants.hpp"
#include "graph/ir.hpp"

namespace shapelane::passes {

/// The result of `fuse_transformer`.
struct FusedGraph {
  /// Has the original's inputs and outputs. Tensors that keep their names keep their types.
  ir::Model model;
  /// Small float tensors that `model` computes, but does not list as outputs. If one of them holds
  /// a NaN or an infinity, the answer is wrong, and the request must run on the original model.
  std::vector<TensorInfo> probes{};
  /// A clause for each attention, product or norm that stays in ONNX Runtime, with the reason.
  std::vector<std::string> unfused{};
};

/// Replaces the layers of a float32 transformer, which work on [batch, length, channels], with the
/// float16 operators of fused_operators.hpp. Returns nothing if it recognises no attention.
std::optional<FusedGraph> fuse_transformer(const ir::Model& model, ir::ConstantReader& reader);

}  // namespace shapelane::passes
