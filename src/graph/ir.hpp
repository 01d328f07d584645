#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <shapelane/model.hpp>

/// An ONNX model as plain structs that passes can edit. Weights and the fields that shapelane does
/// not interpret stay in the model's bytes, which must outlive the structs.
namespace shapelane::ir {

/// The bytes of one protobuf message. They point into the model's bytes or, if a pass made the
/// message, into `owner`.
struct Encoded {
  std::string_view bytes{};
  std::shared_ptr<const std::string> owner{};
};

/// An initializer, or the tensor in an attribute. `ConstantReader` gives its elements.
struct Constant {
  /// Where the elements are, for a constant that is stored in an external data file.
  struct External {
    std::string location;
    std::uint64_t offset;
    std::uint64_t length;  ///< Zero if the model does not state it.
  };

  std::string name{};
  DataType type{};
  std::optional<External> external{};
  bool sparse{};
  Encoded encoded{};
};

/// The declaration of a graph's input or output.
struct ValueInfo : TensorInfo {
  bool is_tensor{true};  ///< False for a sequence, a map or an optional type.
  Encoded encoded{};     ///< If empty, the declaration is written from the fields above.
};

struct Graph;

/// One attribute of a node, with its value still encoded. The functions in attributes.hpp read and
/// create the values.
struct Attribute {
  std::string name{};
  std::vector<Graph> graphs;  ///< For reading only: the attribute is written from `encoded`.
  Encoded encoded{};
};

/// One operator call in a graph: ONNX's `NodeProto`.
struct Node {
  std::string op{};
  std::vector<std::string> inputs{};  ///< An empty name is an optional input that is left out.
  std::vector<std::string> outputs{};
  std::vector<Attribute> attributes{};
  std::string domain{};  ///< Empty for ONNX's own operators.
  std::string name{};
  std::vector<std::string_view> other_fields{};
};

/// A main graph or a subgraph: ONNX's `GraphProto`.
struct Graph {
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::vector<Constant> initializers;
  std::vector<Node> nodes;  ///< In the file's order, which is not always topological.
  std::vector<std::string_view> other_fields;
};

/// A local function. It is for reading only, and is written from `encoded`.
struct Function {
  std::string name;
  std::string domain;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Attribute> defaults;
  std::vector<Node> nodes;
  Encoded encoded;
};

/// A whole model: ONNX's `ModelProto`. Here, as in `Graph` and `Node`, `other_fields` holds the
/// encoded fields that shapelane does not interpret, so that writing the model keeps them.
struct Model {
  std::int64_t ir_version{};
  std::map<std::string, std::int64_t> opsets;  ///< By domain, which is empty for ONNX's own.
  Graph graph;
  std::vector<Function> functions;
  std::vector<std::pair<std::string, std::string>> metadata;
  std::vector<std::string_view> other_fields;
};

/// Calls `visit` with each of `nodes` and, before each, with the nodes of its subgraphs.
template <class Visit>
void for_each_node(const std::vector<Node>& nodes, const Visit& visit) {
  for (const Node& node : nodes) {
    for (const Attribute& attribute : node.attributes) {
      for (const Graph& body : attribute.graphs) {
        for_each_node(body.nodes, visit);
      }
    }
    visit(node);
  }
}

/// Every node of the model, including the nodes of subgraphs and local functions.
inline std::vector<const Node*> all_nodes(const Model& model) {
  std::vector<const Node*> nodes;
  const auto add = [&](const Node& node) { nodes.push_back(&node); };
  for_each_node(model.graph.nodes, add);
  for (const Function& function : model.functions) {
    for_each_node(function.nodes, add);
  }
  return nodes;
}

/// The inputs that a request may supply. An input with an initializer is optional or, before IR
/// version 4, is a weight and is not listed.
std::vector<TensorInfo> request_inputs(const Model& model);

/// The nodes in an order that puts each after the nodes whose outputs it reads.
std::vector<const Node*> in_topological_order(const std::vector<Node>& nodes);

/// As in `the Softmax node 'attention'`, or `the Softmax node that gives 'y'` if it has no name.
std::string describe(const Node& node);

}  // namespace shapelane::ir
