#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/constants.hpp"
#include "graph/ir.hpp"

namespace shapelane::passes {

/// The result of `fuse_transformer`.
struct FusedGraph {
  /// Has the original's inputs and outputs, and then small float outputs, called *probes*. If a
  /// probe holds a NaN or an infinity, the request must run on the original model.
  ir::Model model;
  /// A clause for each attention, product or norm that stays in ONNX Runtime, with the reason.
  std::vector<std::string> unfused{};
};

/// Replaces the layers of a float32 transformer, which work on [batch, length, channels], with the
/// float16 operators of fused_operators.hpp. Returns nothing if it recognises no attention.
/// It fuses no attention that has a mask, a bias or rotary positions, which `pack_ragged` does.
std::optional<FusedGraph> fuse_transformer(const ir::Model& model, ir::ConstantReader& reader);

}  // namespace shapelane::passes
