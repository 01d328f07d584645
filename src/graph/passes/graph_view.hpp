#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "graph/symbolic/program.hpp"

namespace shapelane::passes {

/// A main graph with its symbolic shapes, for matching patterns backward from a tensor's name.
class GraphView {
 public:
  /// `program` must be the result of symbolic shape inference on the model that holds `graph`. Both
  /// must outlive this.
  GraphView(const ir::Graph& graph, const symbolic::Program& program);

  /// The tensor with this name, with its type and symbolic shape. Throws if there is none.
  symbolic::Ref value(const std::string& name) const { return program_.by_name.at(name); }

  /// The node with operator `op` that computes `name`, looking through nodes that change nothing.
  /// Null if another operator computes `name`, or if the shapes are unknown. Only ONNX's own
  /// operators with one output are found.
  const ir::Node* producer(const std::string& name, std::string_view op) const;

  /// A tensor plus a vector of weights along its last axis.
  struct Biased {
    std::string tensor;
    std::string bias;
  };
  /// The operands of the Add that computes `name`, if it adds such a bias. Otherwise nothing.
  std::optional<Biased> as_biased(const std::string& name) const;

 private:
  const symbolic::Program& program_;
  std::unordered_map<std::string_view, const ir::Node*> producers_;
};

}  // namespace shapelane::passes
