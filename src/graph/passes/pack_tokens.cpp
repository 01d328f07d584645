#include "graph/passes/pack_tokens.hpp"

#include <algorithm>
#include <map>

#include "graph/analysis/obstacle.hpp"
#include "graph/attributes.hpp"
#include "graph/passes/block_mask.hpp"
#include "graph/passes/sized_constants.hpp"
#include "graph/symbolic/inference.hpp"
#include "tensor/elements.hpp"

namespace shapelane::passes {
namespace {

[[noreturn]] void fail_to_pack(const ir::Node* node, const std::string& what) {
  throw analysis::Obstacle(Verdict::unknown, node, what);
}

/// Writes the packed graph. A tensor that depends on the request keeps its name. One with token
/// axes has a batch size of 1, and any other has a batch size of the row's slots.
class TokenPacker {
 public:
  using Role = analysis::TokenFlow::Role;
  using Operand = analysis::TokenFlow::Operand;
  using Step = analysis::TokenFlow::Step;

  TokenPacker(const analysis::TokenFlow& flow, std::int64_t tokens)
      : flow_(flow), layout_(row_layout_for(flow, tokens)) {}

  PackedGraph run() && {
    for (const Step& step : flow_.steps()) {
      add_step(step);
    }
    probe_last_attention();
    ir::Model model = flow_.model();
    model.graph.nodes.clear();
    return {nodes_.complete(std::move(model), probes_), std::move(layout_)};
  }

 private:
  Shape packed_shape(symbolic::Ref value) const {
    return flow_.shape_of(value, flow_.token_axes(value).empty() ? layout_.slots : 1,
                          layout_.tokens);
  }

  void add_step(const Step& step) {
    const ir::Node& original = *step.node;
    if (step.role >= Role::first_token && step.role != Role::per_sequence) {
      // Each of these gives the slots on its first axis that is longer than 1.
      const std::string pooled = pool(step.role, original.inputs[0]);
      const Shape shape = packed_shape(flow_.value(original.outputs[0]));
      const std::string sizes = nodes_.constant(Tensor({std::ssize(shape)}, shape));
      nodes_.push({"Reshape", {pooled, sizes}, original.outputs, {}, "", original.name});
      return;
    }
    ir::Node node = copy_for_packing(flow_, original);
    const std::int64_t rows = step.role == Role::per_sequence ? layout_.slots : 1;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      node.inputs[i] = operand(node.inputs[i], step.operands[i], rows);
    }
    if (step.role == Role::running_sum) {
      node = {"Identity", {nodes_.running_sum(original)}, original.outputs, {}, "", original.name};
    }
    block_mask_.apply(original, node);
    nodes_.push(std::move(node));
  }

  std::string operand(const std::string& name, Operand use, std::int64_t rows) {
    // Beyond the model's longest sequence, a table of distances might not have enough entries.
    if (use == Operand::by_position ||
        (use == Operand::by_distance && layout_.longest < layout_.tokens)) {
      std::string& restarted = restarted_[{name, rows}];
      return restarted = restarted.empty() ? restart_positions(name, rows) : restarted;
    }
    return use == Operand::request       ? name
           : use == Operand::by_sequence ? broadcast_to_tokens(name)
                                         : constants_.at(name, rows, layout_.tokens);
  }

  /// Computes the tensor for the longest sequence, and looks up each token's position in that.
  std::string restart_positions(const std::string& name, std::int64_t rows) {
    std::string table = constants_.at(name, rows, layout_.longest);
    for (const std::size_t axis : flow_.token_axes(flow_.value(name))) {
      table = nodes_.quantized_like(nodes_.gather(table, nodes_.index(RowIndex::positions), axis),
                                    name);
    }
    return table;
  }

  /// From [slots, 1, ...] to [1, tokens, ...].
  std::string broadcast_to_tokens(const std::string& name) {
    Shape shape = flow_.shape_of(flow_.value(name), 1, layout_.tokens);
    shape[1] = layout_.tokens;
    const std::string copies =
        nodes_.quantized_like(nodes_.gather(name, nodes_.index(RowIndex::slots), 0), name);
    return nodes_.quantized_like(nodes_.reshape(copies, shape), name);
  }

  /// Reduces a tensor of [1, tokens, ...] to one result for each slot.
  std::string pool(Role role, const std::string& x) {
    const DataType type = flow_.value(x)->type;
    if (role == Role::sum && is_integer(type)) {
      return nodes_.gather(nodes_.running_sum(x, 1, false), nodes_.index(RowIndex::last_tokens), 1);
    }
    if (role == Role::sum) {
      const std::string members = nodes_.cast(nodes_.same_sequence(RowIndex::first_tokens), type);
      std::string sums = nodes_.add("MatMul", {members, nodes_.reshape(x, {layout_.tokens, -1})});
      const Shape shape = packed_shape(flow_.value(x));
      probe(sums, type,
            {layout_.slots, static_cast<std::int64_t>(element_count(shape)) / layout_.tokens}, 0);
      return sums;
    }
    const std::string reduced = role == Role::first_token ? x
                                : role == Role::maximum   ? extremes(x, "Max")
                                                          : extremes(x, "Min");
    return nodes_.quantized_like(nodes_.gather(reduced, nodes_.index(RowIndex::first_tokens), 1),
                                 x);
  }

  /// Gives each token the extreme of the rest of its sequence, doubling the span at each step.
  std::string extremes(std::string x, const std::string& op) {
    std::string ahead = nodes_.index(RowIndex::next);
    for (std::int64_t span = 1; span < layout_.longest; span *= 2) {
      x = nodes_.add(op, {x, nodes_.gather(x, ahead, 1)});
      ahead = nodes_.gather(ahead, ahead, 0);
    }
    return x;
  }

  /// A NaN from an earlier layer reaches the last. The probe comes after the joining of the heads,
  /// so that a provider can still fuse the attention.
  void probe_last_attention() {
    std::string context;
    for (const Step& step : flow_.steps()) {
      const ir::Node& node = *step.node;
      const bool reads_it = !context.empty() && node.inputs[0] == context;
      if (step.role == Role::attention_values ||
          (reads_it && (node.op == "Transpose" || node.op == "Reshape"))) {
        context = node.outputs[0];
      } else if (reads_it && node.op == "QuantizeLinear") {
        context.clear();  // Integers hold no NaN.
      }
    }
    if (!context.empty()) {
      const symbolic::Ref value = flow_.value(context);
      probe(context, value->type, packed_shape(value), flow_.token_axes(value).front());
    }
  }

  /// Adds the output that holds the mean of `x` along `axis`.
  void probe(const std::string& x, DataType type, Shape shape, std::size_t axis) {
    const Shape axes = {static_cast<std::int64_t>(axis)};
    const std::string mean =
        flow_.model().opsets.at("") >= 18
            ? nodes_.add("ReduceMean", {x, nodes_.constant(Tensor({1}, axes))})
            : nodes_.add("ReduceMean", {x}, {ir::integers_attribute("axes", axes)});
    shape[axis] = 1;
    probes_.push_back(static_tensor(mean, type, shape));
  }

  const analysis::TokenFlow& flow_;
  RowLayout layout_;
  RowNodes nodes_{flow_, layout_};
  SizedConstants constants_{flow_, nodes_};
  BlockMask block_mask_{flow_, layout_, nodes_};
  std::map<std::pair<std::string, std::int64_t>, std::string> restarted_;
  std::vector<TensorInfo> probes_;
};

/// A row may be longer than any request that the original graph takes, so this infers the shapes
/// again, and finds a node that cannot take the row.
void require_valid_shapes(const ir::Model& packed, ir::ConstantReader& reader) {
  const symbolic::Program program = symbolic::infer_shapes(packed, reader);
  for (const symbolic::Value& value : program.values) {
    if (const auto* const opaque = value.as<symbolic::Opaque>()) {
      fail_to_pack(value.node, opaque->reason + " in a packed row");
    }
  }
  for (std::size_t i = 0; i < program.outputs.size(); ++i) {
    const ir::ValueInfo& output = packed.graph.outputs[i];
    const auto is_same = [](const symbolic::Expr& size, const Dimension& declared) {
      return size.constant() == declared.size;
    };
    if (!std::ranges::equal(program.outputs[i]->dims, output.shape.value(), is_same)) {
      fail_to_pack(program.outputs[i]->node, "gives the wrong shape in a packed row");
    }
  }
}

}  // namespace

PackedGraph pack_tokens(const analysis::TokenFlow& flow, ir::ConstantReader& reader,
                        std::int64_t tokens) {
  PackedGraph packed = TokenPacker(flow, tokens).run();
  require_valid_shapes(packed.model, reader);
  return packed;
}

}  // namespace shapelane::passes
