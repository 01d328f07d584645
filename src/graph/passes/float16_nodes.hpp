#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "graph/constants.hpp"
#include "graph/graph_index.hpp"
#include "graph/passes/float16_operators.hpp"

namespace shapelane::passes {

/// Chooses which nodes of a float32 model to convert to float16. Subgraphs are left alone.
/// Convolutions and matrix products with constant weights gain most, and are chosen unless the
/// weights do not fit float16 or the product sums very few terms. Any other node is chosen only if
/// its operands are constants or already in float16, so a residual sum or a mask that starts in
/// float32 stays in float32.
class Float16Nodes {
 public:
  /// Both arguments must outlive this.
  Float16Nodes(const ir::Model& model, const ir::ConstantReader& reader);

  const ir::GraphIndex& index() const { return index_; }
  /// All the graph's nodes, in topological order.
  const std::vector<const ir::Node*>& order() const { return order_; }

  /// The rule for converting the node's operator to float16. Null unless the node is chosen.
  const Float16Operator* operator_of(const ir::Node* node) const;
  /// The inputs that a chosen node reads in float16.
  std::vector<std::string> operands_of(const ir::Node& node) const;

  /// True if a chosen node computes this tensor.
  bool computes(const std::string& name) const;
  /// True if the tensor is an output of the graph, or any node reads its elements in float32.
  bool is_needed_in_float32(const std::string& name) const;

  /// The constant that holds the tensor's elements, looking through Identity nodes. Null if none.
  const ir::Constant* constant(const std::string& name) const;
  /// The elements of `constant(name)`. Empty unless that is a readable float32 constant.
  std::vector<float> elements_of(const std::string& name) const;

  /// Why a node that is not chosen stays in float32, as a clause to follow the word "because".
  std::string_view reason_for(const ir::Node* node) const { return reasons_.at(node); }

 private:
  /// These return the reason to keep the node in float32, or nothing to choose the node.
  std::optional<std::string_view> obstacle_for_product(const ir::Node& node) const;
  std::optional<std::string_view> obstacle_for_follower(const ir::Node& node) const;
  bool saves_no_cast(const ir::Node& node) const;

  ir::GraphIndex index_;
  const ir::ConstantReader& reader_;
  std::int64_t opset_;
  std::vector<const ir::Node*> order_;
  std::unordered_map<const ir::Node*, const Float16Operator*> chosen_;
  std::unordered_map<const ir::Node*, std::string_view> reasons_;
};

/// True if the node needs only the shape of its input, which may then have any type.
inline bool reads_only_the_shape(const ir::Node& node) {
  return node.domain.empty() && ir::is_one_of(node, {"Shape", "Size"});
}

/// The largest magnitude among `values`. It is infinite if one of them is NaN.
double largest_magnitude(const std::vector<float>& values);

}  // namespace shapelane::passes
