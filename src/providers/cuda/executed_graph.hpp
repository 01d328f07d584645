#pragma once

#include <optional>

#include "graph/dataflow.hpp"
#include "model/model.hpp"

namespace shapelane::cuda {

/// The ONNX graph that runs on the CUDA provider: the user's model after the rewrites that help
/// CUDA, such as shape folding and attention fusion. It is the user's own graph if no rewrite
/// applies.
class ExecutedGraph {
 public:
  /// `model` must outlive this object. If `may_rewrite` is false, the graph is left as it is.
  ExecutedGraph(const Model& model, bool may_rewrite);
  ExecutedGraph(const ExecutedGraph&) = delete;
  ExecutedGraph& operator=(const ExecutedGraph&) = delete;

  const ir::Model& ir() const { return rewritten_ ? *rewritten_ : model_.impl().ir; }
  const Dataflow& dataflow() const { return dataflow_; }

  /// Returns a model for ONNX Runtime to load. The result may hold a copy of the weights, so drop
  /// it after loading.
  Model to_model() const;

 private:
  const Model& model_;
  std::optional<ir::Model> rewritten_;
  Dataflow dataflow_;
};

}  // namespace shapelane::cuda
