#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "graph/ir.hpp"

namespace shapelane::ir {

/// Looks up a graph's tensors by name. Unlike symbolic inference it accepts any operator and works
/// inside subgraphs, but it knows no shapes.
class GraphIndex {
 public:
  /// What the graph says about one tensor.
  struct Entry {
    /// The element type, on the assumption that an unfamiliar operator keeps its first input's
    /// type.
    DataType type{};
    const Node* producer{};  ///< Null for an input or an initializer.
    /// The nodes of the same graph that read the tensor, themselves or in a subgraph.
    std::vector<const Node*> readers{};
    std::optional<Constant> constant{};  ///< Unset if a request can replace the value.
    /// True if it depends on the elements of an input, and not only on shapes. A subgraph's inputs
    /// and the outputs of a node with subgraphs always count as varying.
    bool varies{};
    bool is_output{};  ///< True if it is an output of its graph.
  };

  /// Indexes the main graph. `model` must outlive the index.
  explicit GraphIndex(const Model& model);
  /// Indexes a subgraph of a node in `outer`. Both must outlive the index.
  GraphIndex(const Graph& body, const GraphIndex& outer);

  /// An unknown name gives an empty entry.
  const Entry& at(std::string_view name) const;

  bool is_main_graph() const { return outer_ == nullptr; }

 private:
  void add_nodes(const Graph& graph);
  DataType output_type(const Node& node, std::size_t output) const;

  const GraphIndex* outer_{};
  std::unordered_map<std::string_view, Entry> entries_;
};

/// True if the node's operator has one of these names, in any domain.
bool is_one_of(const Node& node, std::initializer_list<std::string_view> ops);

/// The tensors that a node reads, each once, including those that its subgraphs take from outside.
std::vector<std::string> reads_of(const Node& node);

}  // namespace shapelane::ir
