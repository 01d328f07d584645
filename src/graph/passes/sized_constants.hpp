#pragma once

#include <map>
#include <string>
#include <tuple>
#include <unordered_set>

#include "graph/passes/row_nodes.hpp"

namespace shapelane::passes {

/// Constant-folds the tensors that depend only on the input shapes, such as a reshape's sizes or a
/// range of positions, for a graph that is being rewritten for sequence packing. Small tensors
/// become constants. For a larger tensor, this adds the nodes that compute it, and ONNX Runtime
/// folds them at load.
class SizedConstants {
 public:
  /// `flow` is the analysis of the original graph, and `nodes` collects the new graph. The
  /// constructor copies every node that depends on no required input into `nodes`. Both arguments
  /// must outlive this.
  SizedConstants(const analysis::TokenFlow& flow, RowNodes& nodes);

  /// Returns the name, in the new graph, of what the original tensor `name` holds for the batch
  /// size `rows` and this sequence length. Throws an `analysis::Obstacle` if that cannot be
  /// precomputed.
  std::string at(const std::string& name, std::int64_t rows, std::int64_t length);

 private:
  Tensor evaluate(symbolic::Ref known, std::int64_t rows, std::int64_t length) const;
  void copy_producer(const std::string& name, std::int64_t rows, std::int64_t length);

  const analysis::TokenFlow& flow_;
  RowNodes& nodes_;
  std::unordered_set<std::string> from_inputs_;  ///< All that is computed from a required input.
  std::map<std::tuple<std::string, std::int64_t, std::int64_t>, std::string> made_;
  int depth_{};
};

/// A copy of `node`. A CastLike becomes a Cast, so that it reads no tensor just for its type.
ir::Node copy_for_packing(const analysis::TokenFlow& flow, const ir::Node& node);

}  // namespace shapelane::passes
