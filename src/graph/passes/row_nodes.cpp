#include "graph/passes/row_nodes.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "graph/analysis/obstacle.hpp"
#include "graph/attributes.hpp"
#include "graph/passes/passes.hpp"
#include "onnx/fields.hpp"
#include "onnx/wire.hpp"
#include "tensor/numeric.hpp"

namespace shapelane::passes {

std::string RowNodes::new_name(std::string_view op) {
  return fmt::format("shapelane/packing/{}_{}", op, names_++);
}

std::string RowNodes::add(const std::string& op, std::vector<std::string> inputs,
                          std::vector<ir::Attribute> attributes, const std::string& domain) {
  std::string name = new_name(op);
  push({op, std::move(inputs), {name}, std::move(attributes), domain, name});
  return name;
}

std::string RowNodes::constant(const Tensor& values) {
  std::string name = new_name("Constant");
  push(ir::constant_node(name, values));
  return name;
}

std::string RowNodes::scalar(DataType type, double value) {
  return constant(convert(Tensor(Shape(), std::vector{value}), type));
}

std::string RowNodes::cast(const std::string& x, DataType type) {
  return add("Cast", {x}, {ir::integer_attribute("to", static_cast<std::int64_t>(type))});
}

std::string RowNodes::reshape(const std::string& x, const Shape& shape) {
  return add("Reshape", {x, constant(Tensor({std::ssize(shape)}, shape))});
}

std::string RowNodes::gather(const std::string& x, const std::string& indices, std::size_t axis) {
  return add("Gather", {x, indices},
             {ir::integer_attribute("axis", static_cast<std::int64_t>(axis))});
}

std::string RowNodes::index(RowIndex which) {
  if (std::ranges::count(layout_.indices, which) == 0) {
    layout_.indices.push_back(which);
  }
  return declaration_of(which).name;
}

TensorInfo RowNodes::declaration_of(RowIndex which) const {
  constexpr std::array names = {"positions",    "starts",      "next", "slots",
                                "first_tokens", "last_tokens", "ends"};
  return {fmt::format("shapelane_{}", names.at(static_cast<std::size_t>(which))), DataType::int32,
          std::vector{dimension_of(is_by_slot(which))}};
}

TensorInfo RowNodes::declaration_of(symbolic::Ref value) const {
  const bool by_slot = flow_.token_axes(value).empty();
  TensorInfo info = static_tensor(
      "", value->type, flow_.shape_of(value, by_slot ? layout_.slots : 1, layout_.tokens));
  const symbolic::Axes token_axes = flow_.token_axes(value);
  for (std::size_t axis = 0; layout_.is_ragged && axis < value->rank(); ++axis) {
    if (by_slot ? !value->dims[axis].constant() : std::ranges::count(token_axes, axis) > 0) {
      info.shape->at(axis) = dimension_of(by_slot);
    }
  }
  return info;
}

Dimension RowNodes::dimension_of(bool by_slot) const {
  return layout_.is_ragged ? Dimension{std::nullopt, by_slot ? "slots" : "tokens"}
                           : Dimension{by_slot ? layout_.slots : layout_.tokens};
}

/// Sums along the whole row, and subtracts what came before each token's sequence.
std::string RowNodes::running_sum(const std::string& x, std::size_t axis, bool exclusive) {
  const std::string inclusive =
      add("CumSum", {x, scalar(DataType::int64, static_cast<double>(axis))});
  const std::string before = add("Sub", {inclusive, x});
  return add("Sub",
             {exclusive ? before : inclusive, gather(before, index(RowIndex::starts), axis)});
}

std::string RowNodes::running_sum(const ir::Node& original) {
  const std::string& x = original.inputs[0];
  const ir::Attribute* const exclusive = ir::find_attribute(original.attributes, "exclusive");
  return running_sum(x, flow_.token_axes(flow_.value(x)).front(),
                     exclusive != nullptr && ir::as_integer(*exclusive) != 0);
}

std::string RowNodes::same_sequence(RowIndex first_tokens) {
  const std::string rows = reshape(index(first_tokens), {-1, 1});
  return add("Equal", {rows, reshape(index(RowIndex::starts), {1, -1})});
}

const ir::Node* RowNodes::dequantizer_of(const std::string& original) const {
  const ir::Node* const node = flow_.producer(original);
  const bool is_whole = node != nullptr && node->op == "DequantizeLinear" &&
                        node->inputs.size() == 3 && !node->inputs[2].empty() &&
                        symbolic::product(flow_.value(node->inputs[1])->dims) == 1;
  // Only biases are quantized to int32, which QuantizeLinear cannot give.
  return is_whole && flow_.value(node->inputs[2])->type != DataType::int32 ? node : nullptr;
}

std::string RowNodes::quantized_like(const std::string& x, const std::string& original) {
  const ir::Node* const like = dequantizer_of(original);
  if (like == nullptr) {
    return x;
  }
  const std::string quantized =
      add("QuantizeLinear", {x, like->inputs[1], like->inputs[2]}, {}, like->domain);
  return add(like->op, {quantized, like->inputs[1], like->inputs[2]}, like->attributes,
             like->domain);
}

ir::Model RowNodes::complete(ir::Model model, const std::vector<TensorInfo>& probes) {
  const auto declaration = [&](const std::string& name) {
    ir::ValueInfo info{declaration_of(flow_.value(name))};
    info.name = name;
    return info;
  };
  ir::Graph& graph = model.graph;
  // An initializer that is no longer listed as an input needs IR version 4.
  model.ir_version = std::max<std::int64_t>(model.ir_version, 4);
  graph.inputs.clear();
  graph.outputs.clear();
  for (std::size_t i = 0; const TensorInfo& input : ir::request_inputs(flow_.model())) {
    if (!input.optional) {
      layout_.inputs.push_back(i);
      graph.inputs.push_back(declaration(input.name));
    }
    ++i;
  }
  for (const RowIndex which : layout_.indices) {
    graph.inputs.push_back({declaration_of(which)});
  }
  for (const std::size_t output : flow_.outputs()) {
    const std::string& name = flow_.model().graph.outputs[output].name;
    layout_.outputs.push_back({output, !flow_.token_axes(flow_.value(name)).empty()});
    graph.outputs.push_back(declaration(name));
  }
  for (const TensorInfo& probe : probes) {
    graph.outputs.push_back({probe});
  }
  std::ranges::move(nodes_, std::back_inserter(graph.nodes));
  // The declared shapes of inner tensors are those of the original graph.
  std::erase_if(graph.other_fields, [](std::string_view field) {
    return wire::find(field, onnx::graph::value_info).has_value();
  });
  return remove_dead_code(std::move(model));
}

RowLayout row_layout_for(const analysis::TokenFlow& flow, std::int64_t tokens) {
  // This is the first opset with CumSum.
  constexpr std::int64_t min_opset = 11;
  const auto opset = flow.model().opsets.find("");
  if (opset == flow.model().opsets.end() || opset->second < min_opset) {
    throw analysis::Obstacle(Verdict::unknown, nullptr,
                             fmt::format("the model's opset is older than {}", min_opset));
  }
  RowLayout layout{.tokens = tokens, .slots = tokens, .longest = tokens};
  layout.conditions = flow.conditions();
  while (layout.longest > 0 && !flow.covers(layout.longest)) {
    --layout.longest;
  }
  if (layout.longest == 0) {
    throw analysis::Obstacle(
        Verdict::unknown, nullptr,
        fmt::format("the graph takes no batch of sequences of up to {} tokens", tokens));
  }
  layout.shortest = layout.longest;
  while (layout.shortest > 1 && flow.covers(layout.shortest - 1)) {
    --layout.shortest;
  }
  if (std::ranges::any_of(flow.steps(), [](const analysis::TokenFlow::Step& step) {
        return step.role >= analysis::TokenFlow::Role::first_token;
      })) {
    layout.slots = std::max<std::int64_t>(tokens / RowLayout::tokens_per_slot, 1);
  }
  return layout;
}

TensorInfo static_tensor(std::string name, DataType type, const Shape& shape) {
  TensorInfo info{std::move(name), type};
  std::ranges::transform(shape, std::back_inserter(info.shape.emplace()),
                         [](std::int64_t size) { return Dimension{size}; });
  return info;
}

}  // namespace shapelane::passes
