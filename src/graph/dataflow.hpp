#pragma once

#include <optional>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "graph/ir.hpp"

namespace shapelane {

/// A node that ONNX Runtime assigned to an execution provider. ONNX Runtime's graph optimizers may
/// have added or renamed the node.
struct PlacedNode {
  std::string name;
  std::string op;
};

/// True if the elements of the node's input with this index decide the shape of its output, as in
/// `Reshape`. It knows a fixed list of ONNX operators, and is false for all others.
bool sets_shape(const ir::Node& node, std::size_t input);

/// Classifies a model's nodes into compute nodes and nodes that only do arithmetic on shapes and
/// constants. A compute node's result may differ between two requests of the same shapes: the node
/// is random, has subgraphs (control flow), or depends on such a node or on the elements of a model
/// input. The inputs of subgraphs and local functions count as model inputs. `Shape` and `Size` are
/// never compute nodes. This shows whether real work fell back to the CPU, and whether a CUDA graph
/// can be replayed.
class Dataflow {
 public:
  /// `model` must outlive this.
  explicit Dataflow(const ir::Model& model);

  /// True if `node` is a compute node.
  bool computes(const ir::Node& node) const;

  /// True if the tensor named `value` is an input of any node other than `Shape` and `Size`.
  bool reads_values(std::string_view value) const;

  /// The compute nodes among `placed`, which are matched to the model's nodes by name. A node with
  /// no match counts as a compute node unless the model has a non-compute node with the same
  /// operator. Each non-compute node accounts for at most one unnamed node.
  std::vector<PlacedNode> computing(std::span<const PlacedNode> placed) const;

  /// Why replaying a CUDA graph of one run would be wrong for other inputs of the same shapes.
  /// Nothing if replaying is safe.
  std::optional<std::string> obstacle_to_replay() const;

 private:
  std::vector<const ir::Node*> nodes_;
  std::unordered_set<std::string_view> varying_;
};

}  // namespace shapelane
