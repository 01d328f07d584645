#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "graph/constants.hpp"
#include "graph/graph_index.hpp"
#include "graph/symbolic/program.hpp"

namespace shapelane::workarounds {

/// Gives the facts about a whole model that decide whether a vendor's known bug affects one of its
/// nodes: the opset, the values of constants, and symbolic shapes. Shapes are inferred on first
/// use. Not thread-safe.
class ModelView {
 public:
  /// `model` must outlive this object. `has_static_inputs` is true if every input of the model
  /// declares a fixed size for every axis.
  ModelView(const ir::Model& model, ir::ConstantReader reader, bool has_static_inputs)
      : model_(model), reader_(std::move(reader)), has_static_inputs_(has_static_inputs) {}

  /// The version of ONNX's own operators.
  std::int64_t opset() const { return model_.opsets.contains("") ? model_.opsets.at("") : 0; }
  bool has_static_inputs() const { return has_static_inputs_; }

  /// The elements of a small constant. Empty if it is large or unreadable. Throws `wire::Malformed`
  /// if its shape is damaged.
  std::vector<double> numbers(const ir::Constant& constant);

  /// The symbolic shape of the main graph's tensor with this name, and its elements if they are
  /// known. Null if its shape is unknown.
  symbolic::Ref inferred(std::string_view name);

 private:
  const ir::Model& model_;
  ir::ConstantReader reader_;
  bool has_static_inputs_;
  std::optional<symbolic::Program> program_;
};

/// Answers the questions about one node that decide whether a `KnownFault` affects it. An `input`
/// or `output` argument is a position in the node, and may be one that the node leaves out.
struct NodeView {
  bool has_attribute(std::string_view name) const;
  std::int64_t integer(std::string_view name, std::int64_t fallback = 0) const;
  std::vector<std::int64_t> integers(std::string_view name) const;
  std::string_view text(std::string_view name, std::string_view fallback = {}) const;

  bool has_input(std::size_t input) const;
  const ir::GraphIndex::Entry& input(std::size_t input) const;
  const ir::GraphIndex::Entry& output(std::size_t output) const;

  /// The symbolic shape of an input. Nothing if its rank is unknown.
  std::optional<symbolic::Dims> shape(std::size_t input) const;
  /// The size of an input's axis, which may be negative. Nothing if the size is unknown.
  std::optional<symbolic::Expr> size(std::size_t input, std::int64_t axis) const;

  /// The elements of a small input, with NaN for each that depends on the request's shapes. Empty
  /// if nothing is known about them.
  std::vector<double> values(std::size_t input) const;

  const ir::Node& node;
  const ir::GraphIndex& graph;
  ModelView& model;
};

}  // namespace shapelane::workarounds
