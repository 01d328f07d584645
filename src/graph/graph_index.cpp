#include "graph/graph_index.hpp"

#include <algorithm>
#include <initializer_list>
#include <iterator>
#include <unordered_set>

#include "graph/attributes.hpp"
#include "graph/fused_operators.hpp"
#include "onnx/fields.hpp"

namespace shapelane::ir {
namespace {

const Graph* first_subgraph(const Node& node) {
  const auto found = std::ranges::find_if(
      node.attributes, [](const Attribute& attribute) { return !attribute.graphs.empty(); });
  return found == node.attributes.end() ? nullptr : &found->graphs.front();
}

/// The tensor of a `Constant` or `ConstantOfShape` node.
std::optional<Constant> value_of(const Node& node) {
  const Attribute* const value = find_attribute(node.attributes, "value");
  return value != nullptr ? std::optional(as_constant(*value)) : std::nullopt;
}

}  // namespace

bool is_one_of(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::count(ops, node.op) > 0;
}

GraphIndex::GraphIndex(const Model& model) {
  for (const Constant& initializer : model.graph.initializers) {
    entries_[initializer.name] = {.type = initializer.type, .constant = initializer};
  }
  for (const TensorInfo& input : request_inputs(model)) {
    const auto declared = std::ranges::find(model.graph.inputs, input.name, &ValueInfo::name);
    entries_[declared->name] = {.type = input.type, .varies = true};
  }
  add_nodes(model.graph);
}

GraphIndex::GraphIndex(const Graph& body, const GraphIndex& outer) : outer_(&outer) {
  for (const Constant& initializer : body.initializers) {
    entries_[initializer.name] = {.type = initializer.type, .constant = initializer};
  }
  for (const ValueInfo& input : body.inputs) {
    entries_[input.name] = {.type = input.type, .varies = true};
  }
  add_nodes(body);
}

const GraphIndex::Entry& GraphIndex::at(std::string_view name) const {
  static const Entry unknown;
  const auto found = entries_.find(name);
  return found != entries_.end() ? found->second : outer_ != nullptr ? outer_->at(name) : unknown;
}

void GraphIndex::add_nodes(const Graph& graph) {
  for (const Node* const node : in_topological_order(graph.nodes)) {
    bool varies = first_subgraph(*node) != nullptr;
    for (std::size_t i = 0; i < node->inputs.size(); ++i) {
      const bool reads_values =
          !is_one_of(*node, {"Shape", "Size"}) && (node->op != "CastLike" || i == 0);
      varies = varies || (reads_values && at(node->inputs[i]).varies);
    }
    for (const std::string& name : reads_of(*node)) {
      if (const auto local = entries_.find(name); local != entries_.end()) {
        local->second.readers.push_back(node);
      }
    }
    for (std::size_t i = 0; i < node->outputs.size(); ++i) {
      if (!node->outputs[i].empty()) {
        entries_[node->outputs[i]] = {
            .type = output_type(*node, i),
            .producer = node,
            .constant = node->op == "Constant" ? value_of(*node) : std::nullopt,
            .varies = varies};
      }
    }
  }
  for (const ValueInfo& output : graph.outputs) {
    if (const auto local = entries_.find(output.name); local != entries_.end()) {
      local->second.is_output = true;
    }
  }
}

DataType GraphIndex::output_type(const Node& node, std::size_t output) const {
  const auto of_input = [&](std::size_t index, DataType fallback = DataType::undefined) {
    const bool given = index < node.inputs.size() && !node.inputs[index].empty();
    return given ? at(node.inputs[index]).type : fallback;
  };
  for (const char* const name : {"to", "dtype", "output_dtype", "output_datatype"}) {
    if (const Attribute* const type = find_attribute(node.attributes, name);
        type != nullptr && as_integer(*type) != 0) {
      return onnx::data_type(as_integer(*type));
    }
  }
  if (const Graph* const body = first_subgraph(node)) {
    // A loop's body gives its condition first.
    const std::size_t index = output + (node.op == "Loop" ? 1 : 0);
    return index < body->outputs.size() ? body->outputs[index].type : DataType::undefined;
  }
  if (node.domain == fused::domain) {
    const bool is_wide =
        output > 0 || is_one_of(node, {fused::linear_sum, fused::reduce_sequences});
    return node.op == fused::sample ? DataType::int32
           : is_wide                ? DataType::float32
                                    : DataType::float16;
  }
  if (is_one_of(node, {"Constant", "ConstantOfShape"})) {
    const bool whole = !node.attributes.empty() && node.attributes[0].name.starts_with("value_int");
    return value_of(node)
        .value_or(Constant{.type = whole ? DataType::int64 : DataType::float32})
        .type;
  }
  if (is_one_of(node, {"ArgMax", "ArgMin", "NonMaxSuppression", "NonZero", "Shape", "Size"}) ||
      (output > 0 && is_one_of(node, {"MaxPool", "TopK", "Unique"}))) {
    return DataType::int64;
  }
  if (is_one_of(node,
                {"Equal", "Greater", "GreaterOrEqual", "IsInf", "IsNaN", "Less", "LessOrEqual"})) {
    return DataType::boolean;
  }
  if (is_one_of(node, {"ConvInteger", "MatMulInteger"})) {
    return DataType::int32;
  }
  if (node.op == "DynamicQuantizeLinear") {
    return output == 1 ? DataType::float32 : DataType::uint8;
  }
  if (is_one_of(node, {"GatherBlockQuantized", "MatMulIntegerToFloat", "OneHot"})) {
    return of_input(2);
  }
  if (node.op == "QuantizeLinear") {
    return of_input(2, DataType::uint8);
  }
  return of_input(is_one_of(node, {"CastLike", "DequantizeLinear", "Where"}) ? 1 : 0);
}

std::vector<std::string> reads_of(const Node& node) {
  std::vector<std::string> names;
  std::unordered_set<std::string> seen = {""};
  const auto add = [&](const std::string& name) {
    if (seen.insert(name).second) {
      names.push_back(name);
    }
  };
  std::ranges::for_each(node.inputs, add);
  for (const Attribute& attribute : node.attributes) {
    for (const Graph& body : attribute.graphs) {
      std::unordered_set<std::string_view> local;
      std::vector<std::string> used;
      for (const ValueInfo& input : body.inputs) {
        local.insert(input.name);
      }
      for (const Constant& initializer : body.initializers) {
        local.insert(initializer.name);
      }
      for (const Node& inner : body.nodes) {
        local.insert(inner.outputs.begin(), inner.outputs.end());
        std::ranges::move(reads_of(inner), std::back_inserter(used));
      }
      for (const ValueInfo& output : body.outputs) {
        used.push_back(output.name);
      }
      std::erase_if(used, [&](const std::string& name) { return local.contains(name); });
      std::ranges::for_each(used, add);
    }
  }
  return names;
}

}  // namespace shapelane::ir
