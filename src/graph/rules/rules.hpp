#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "graph/attributes.hpp"
#include "graph/symbolic/builder.hpp"

/// The rules of symbolic shape inference. Each ONNX operator has one rule, a function that lowers a
/// node to the primitive operations of symbolic/program.hpp.
///
/// A rule gives the exact shapes, and must not leave out a dependence between elements. It may
/// simplify the arithmetic where that cannot change which results are zero, finite or masked.
namespace shapelane::rules {

using namespace symbolic;  // NOLINT(google-build-using-namespace)

/// A node's attributes. Inside an ONNX local function, an attribute with a `ref_attr_name` is
/// replaced by the calling node's attribute of that name, or else by the function's default. If
/// neither exists, the attribute is left out.
struct Attributes {
  /// Null if there is none of this name.
  const ir::Attribute* find(std::string_view name) const;

  std::vector<std::pair<std::string_view, const ir::Attribute*>> entries;
};

/// The argument of a rule. It gives access to one node's inputs and attributes, and inherits the
/// methods that append primitive operations. A `Ref` is a tensor with a symbolic shape. Accessors
/// throw `Unsupported` if a required input or attribute is missing, or an input's shape is unknown.
class Call : public Builder {
 public:
  Call(Builder builder, const ir::Node& node, const std::vector<Ref>& inputs, Attributes attributes,
       std::int64_t opset)
      : Builder(builder),
        node_(node),
        inputs_(inputs),
        attributes_(std::move(attributes)),
        opset_(opset) {}

  const ir::Node& node() const { return node_; }
  std::int64_t opset() const { return opset_; }

  Ref input(std::size_t index) const;
  /// Null if the input is left out.
  Ref optional_input(std::size_t index) const;
  std::vector<Ref> inputs() const;
  /// Throws if the node has any of these inputs.
  void reject_inputs(std::initializer_list<std::size_t> indices) const;

  bool has(std::string_view name) const { return attributes_.find(name) != nullptr; }
  const ir::Attribute& attribute(std::string_view name) const;
  std::int64_t integer(std::string_view name) const { return ir::as_integer(attribute(name)); }
  std::int64_t integer(std::string_view name, std::int64_t fallback) const;
  std::vector<std::int64_t> integers(std::string_view name,
                                     std::vector<std::int64_t> fallback = {}) const;
  double real(std::string_view name, double fallback) const;
  std::string_view text(std::string_view name, std::string_view fallback) const;
  DataType type(std::string_view name, DataType fallback) const;

  /// A list of integers that is the attribute `name` in older opsets, and the input with index
  /// `input` in newer ones. Nothing if the node has neither.
  std::optional<std::vector<Expr>> list_at(std::string_view name, std::size_t input) const;
  /// The `axis` attribute, or else `fallback`, as a non-negative axis of a tensor with this rank.
  std::size_t axis(std::size_t rank, std::int64_t fallback) const;

 private:
  const ir::Node& node_;
  const std::vector<Ref>& inputs_;
  Attributes attributes_;
  std::int64_t opset_;
};

/// A node's outputs. Those that are null or missing are unknown to the analysis.
using Outputs = std::vector<Ref>;
using Rule = std::function<Outputs(Call&)>;
/// By operator. The names of ONNX Runtime's own operators start with `com.microsoft.`.
using Table = std::unordered_map<std::string_view, Rule>;

Table attention_rules();
Table convolution_rules();
Table elementwise_rules();
Table indexing_rules();
Table normalization_rules();
Table product_rules();
Table quantization_rules();
Table reduction_rules();
Table shape_rules();
Table slicing_rules();

/// Applies the node's rule. Throws `Unsupported` if there is none.
Outputs lower(Call& call);

/// The elements of a `Known` tensor. Throws `Unsupported` for any other tensor.
std::vector<Expr> whole_numbers(Ref value);
std::vector<double> real_numbers(Ref value);
/// `size` as a number. Throws `Unsupported` if it depends on a dynamic dimension.
std::int64_t fixed(const Expr& size);
std::size_t to_axis(const Expr& axis, std::size_t rank);
Axes to_axes(const std::vector<Expr>& axes, std::size_t rank);

// The parts that fused and quantized operators are made of.
Ref gather(Call& n, Ref data, Ref indices, std::size_t axis);
Ref layer_norm(Call& n, Ref x, std::size_t first_axis, Ref scale, Ref bias);
Ref mean(Call& n, Ref x, const Axes& axes);
Ref convolve(Call& n, Ref x, Ref weights);
Ref pool(Call& n, Ref x, Reduction kind);
Ref gemm(Call& n, Ref a, Ref b);
/// A vector along `axis` of a tensor with this rank, ready to broadcast. Null stays null.
Ref along(Call& call, Ref vector, std::size_t axis, std::size_t rank);

}  // namespace shapelane::rules
