#pragma once

#include <string>
#include <vector>

#include "graph/analysis/token_flow.hpp"
#include "graph/passes/row_layout.hpp"

namespace shapelane::passes {

/// Builds the graph of a model that is rewritten for sequence packing. That graph takes one *row*:
/// the tokens of several sequences, concatenated. Tensors are passed by name, and a method that
/// adds nodes returns the name of their result. Call `complete` last.
class RowNodes {
 public:
  /// `flow` is the analysis of the original graph. `layout` has the row's sizes, and this class
  /// records the new graph's inputs and outputs in it. Both must outlive this.
  RowNodes(const analysis::TokenFlow& flow, RowLayout& layout) : flow_(flow), layout_(layout) {}

  std::string new_name(std::string_view op);
  void push(ir::Node node) { nodes_.push_back(std::move(node)); }
  std::string add(const std::string& op, std::vector<std::string> inputs,
                  std::vector<ir::Attribute> attributes = {}, const std::string& domain = "");

  std::string constant(const Tensor& values);
  std::string scalar(DataType type, double value);
  std::string cast(const std::string& x, DataType type);
  std::string reshape(const std::string& x, const Shape& shape);
  std::string gather(const std::string& x, const std::string& indices, std::size_t axis);

  /// The name of an extra int32 input that locates the sequences in the row, such as each token's
  /// position. The first use adds that input to the graph.
  std::string index(RowIndex which);
  /// The type and the shape that one of the original graph's tensors has in the packed graph.
  TensorInfo declaration_of(symbolic::Ref value) const;

  /// A cumulative sum of integers that restarts in each sequence. If `exclusive`, each sum leaves
  /// out its own element.
  std::string running_sum(const std::string& x, std::size_t axis, bool exclusive);
  /// The replacement for one of the original graph's CumSum nodes, which restarts in each sequence.
  std::string running_sum(const ir::Node& original);
  /// A boolean matrix whose element (i, j) is true if token j is in the sequence that starts at
  /// token `first_tokens[i]`.
  std::string same_sequence(RowIndex first_tokens);

  /// The per-tensor DequantizeLinear that computes this tensor of the original graph. Null if there
  /// is none, or if its zero point is missing or int32.
  const ir::Node* dequantizer_of(const std::string& original) const;
  /// Quantizes and dequantizes `x` as the original graph does with `original`, if it does. A device
  /// computes a node in integers only if such pairs surround the node.
  std::string quantized_like(const std::string& x, const std::string& original);

  /// Moves the nodes into `model`, declares its inputs and outputs, records those in `layout`, and
  /// removes dead code. `probes` are extra outputs, appended last, that reveal a NaN or an
  /// infinity.
  ir::Model complete(ir::Model model, const std::vector<TensorInfo>& probes);

 private:
  TensorInfo declaration_of(RowIndex which) const;
  Dimension dimension_of(bool by_slot) const;

  const analysis::TokenFlow& flow_;
  RowLayout& layout_;
  std::vector<ir::Node> nodes_;
  std::size_t names_{};
};

/// The layout of a fixed-length row of `tokens` tokens: how many sequences it holds, and which
/// lengths and input values may be packed. Throws an `analysis::Obstacle` if the model takes no
/// sequence that fits, or if its opset is too old.
RowLayout row_layout_for(const analysis::TokenFlow& flow, std::int64_t tokens);

/// A declaration with a static shape.
TensorInfo static_tensor(std::string name, DataType type, const Shape& shape);

}  // namespace shapelane::passes
