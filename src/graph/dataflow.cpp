#include "graph/dataflow.hpp"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "base/text.hpp"
#include "graph/fused_operators.hpp"

namespace shapelane {
namespace {

bool reads_only_shapes(const ir::Node& node) { return node.op == "Shape" || node.op == "Size"; }

bool is_random(const ir::Node& node) {
  // Dropout is random only in training mode, which is its third input.
  return node.op.starts_with("Random") || node.op == "Bernoulli" || node.op == "Multinomial" ||
         (node.op == "Dropout" && node.inputs.size() > 2 && !node.inputs[2].empty());
}

bool has_subgraphs(const ir::Node& node) {
  return std::ranges::any_of(node.attributes,
                             [](const ir::Attribute& each) { return !each.graphs.empty(); });
}

}  // namespace

bool sets_shape(const ir::Node& node, std::size_t input) {
  constexpr auto by_any_input = std::to_array<std::string_view>(
      {"ConstantOfShape", "NonMaxSuppression", "NonZero", "Range", "Unique"});
  constexpr auto by_second_input =
      std::to_array<std::string_view>({"Compress", "Expand", "OneHot", "Pad", "Reshape", "Split",
                                       "Squeeze", "Tile", "TopK", "Unsqueeze", "Upsample"});
  if (std::ranges::count(by_any_input, node.op) > 0) {
    return true;
  }
  if (node.op == "Slice" || node.op == "Resize") {
    return input >= 1;
  }
  const bool takes_axes = node.op.starts_with("Reduce") && node.domain != fused::domain;
  return input == 1 && (takes_axes || std::ranges::count(by_second_input, node.op) > 0);
}

Dataflow::Dataflow(const ir::Model& model) : nodes_(ir::all_nodes(model)) {
  // A walk from the sources, not a pass in order: files are not always topologically sorted.
  std::vector<std::string_view> pending;
  const std::vector<TensorInfo> given = ir::request_inputs(model);
  for (std::size_t next = 0; const ir::ValueInfo& input : model.graph.inputs) {
    if (next < given.size() && given[next].name == input.name) {
      pending.emplace_back(input.name);
      ++next;
    }
  }
  for (const ir::Function& function : model.functions) {
    pending.insert(pending.end(), function.inputs.begin(), function.inputs.end());
  }
  std::unordered_multimap<std::string_view, const ir::Node*> readers;
  for (const ir::Node* node : nodes_) {
    for (const ir::Attribute& attribute : node->attributes) {
      for (const ir::Graph& body : attribute.graphs) {
        for (const ir::ValueInfo& input : body.inputs) {
          pending.emplace_back(input.name);
        }
      }
    }
    if (has_subgraphs(*node) || is_random(*node)) {
      pending.insert(pending.end(), node->outputs.begin(), node->outputs.end());
    } else if (!reads_only_shapes(*node)) {
      for (const std::string& input : node->inputs) {
        readers.emplace(input, node);
      }
    }
  }
  while (!pending.empty()) {
    const std::string_view value = pending.back();
    pending.pop_back();
    if (!value.empty() && varying_.insert(value).second) {
      for (auto [reader, end] = readers.equal_range(value); reader != end; ++reader) {
        const std::vector<std::string>& outputs = reader->second->outputs;
        pending.insert(pending.end(), outputs.begin(), outputs.end());
      }
    }
  }
}

bool Dataflow::computes(const ir::Node& node) const {
  return std::ranges::any_of(node.outputs,
                             [&](const std::string& output) { return varying_.contains(output); });
}

bool Dataflow::reads_values(std::string_view value) const {
  return std::ranges::any_of(nodes_, [&](const ir::Node* node) {
    return !reads_only_shapes(*node) && std::ranges::count(node->inputs, value) > 0;
  });
}

std::vector<PlacedNode> Dataflow::computing(std::span<const PlacedNode> placed) const {
  std::unordered_map<std::string_view, bool> by_name;
  std::unordered_map<std::string_view, int> idle_by_op;
  for (const ir::Node* node : nodes_) {
    by_name[node->name] |= computes(*node);
    idle_by_op[node->op] += computes(*node) ? 0 : 1;
  }
  std::vector<PlacedNode> result;
  for (const PlacedNode& node : placed) {
    // A node that cannot be found by name gets the benefit of the doubt: a nameless one as often
    // as the model has idle nodes of its kind, and a renamed one if the model has any.
    const auto known = by_name.find(node.name);
    const bool computing = node.name.empty()        ? idle_by_op[node.op]-- <= 0
                           : known == by_name.end() ? idle_by_op[node.op] <= 0
                                                    : known->second;
    if (computing) {
      result.push_back(node);
    }
  }
  return result;
}

std::optional<std::string> Dataflow::obstacle_to_replay() const {
  for (const ir::Node* each : nodes_) {
    const ir::Node& node = *each;
    if (has_subgraphs(node)) {
      return fmt::format("the model has control flow ({})", describe(node));
    }
    if (is_random(node)) {
      return fmt::format("{} draws new random numbers on each run", describe(node));
    }
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (sets_shape(node, i) && varying_.contains(node.inputs[i])) {
        return fmt::format("the shape that {} gives depends on the values in {}", describe(node),
                           quote(node.inputs[i]));
      }
    }
  }
  return std::nullopt;
}

}  // namespace shapelane
