#pragma once

#include <string>
#include <vector>

#include "graph/analysis/token_flow.hpp"
#include "graph/passes/row_layout.hpp"

namespace shapelane::passes {

/// Collects the nodes of a packed graph. Each method that adds nodes returns
/// the name of the tensor that they make.
class RowNodes {
 public:
  /// Both arguments must outlive this. `index` adds to the layout's `indices`.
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

  /// The input that holds these indices. The first use adds it to the graph.
  std::string index(RowIndex which);
  /// The type and the shape in the row of one of the original graph's tensors.
  TensorInfo declaration_of(symbolic::Ref value) const;

  /// A cumulative sum of integers that restarts in each sequence.
  std::string running_sum(const std::string& x, std::size_t axis, bool exclusive);
  /// The same, for one of the original graph's CumSum nodes.
  std::string running_sum(const ir::Node& original);
  /// A boolean matrix, which is true where a column's token is in the sequence that starts at the
  /// row's element of `first_tokens`.
  std::string same_sequence(RowIndex first_tokens);

  /// The DequantizeLinear that gives the original graph's tensor with one scale, if there is one.
  const ir::Node* dequantizer_of(const std::string& original) const;
  /// Quantizes and dequantizes `x` as the original graph does with `original`, if it does. A device
  /// computes a node in integers only if such pairs surround the node.
  std::string quantized_like(const std::string& x, const std::string& original);

  /// Moves the nodes into `model`, declares its inputs and outputs, and lists those in the layout.
  ir::Model complete(ir::Model model, const std::vector<TensorInfo>& probes);

 private:
  TensorInfo declaration_of(RowIndex which) const;
  Dimension dimension_of(bool by_slot) const;

  const analysis::TokenFlow& flow_;
  RowLayout& layout_;
  std::vector<ir::Node> nodes_;
  std::size_t names_{};
};

/// The sizes and the conditions of a static row. Throws an `analysis::Obstacle` if the model takes
/// no sequence that fits, or if its opset is too old.
RowLayout row_layout_for(const analysis::TokenFlow& flow, std::int64_t tokens);

/// A declaration with a static shape.
TensorInfo static_tensor(std::string name, DataType type, const Shape& shape);

}  // namespace shapelane::passes
