#include "graph/passes/pack_ragged.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "graph/analysis/obstacle.hpp"
#include "graph/attributes.hpp"
#include "graph/fusion/attention_nodes.hpp"
#include "graph/passes/sized_constants.hpp"
#include "tensor/elements.hpp"

namespace shapelane::passes {
namespace {

/// The tables of positions and of distances are computed for at most this length.
constexpr std::int64_t longest_ragged_sequence = 8192;

[[noreturn]] void cannot_run_ragged(const ir::Node* node, const std::string& what) {
  throw analysis::Obstacle(Verdict::unknown, node, what);
}

RowLayout ragged_layout(const analysis::TokenFlow& flow, std::int64_t tokens) {
  RowLayout layout = row_layout_for(flow, longest_ragged_sequence);
  layout.tokens = layout.slots = tokens;
  layout.is_ragged = true;
  return layout;
}

/// Writes the ragged graph. A tensor that depends on the request keeps its name. One with a token
/// axis has a batch size of 1, and any other has one row for each slot.
class RaggedPacker final : fusion::Fuser::TokenLayout {
 public:
  using Role = analysis::TokenFlow::Role;
  using Step = analysis::TokenFlow::Step;

  RaggedPacker(const analysis::TokenFlow& flow, ir::ConstantReader& reader, std::int64_t tokens)
      : flow_(flow), reader_(reader), layout_(ragged_layout(flow, tokens)), model_(flow.model()) {
    model_.graph.nodes.clear();
  }

  PackedGraph run() && {
    for (const std::size_t output : flow_.outputs()) {
      fuser_.need(flow_.model().graph.outputs[output].name);
    }
    for (auto step = flow_.steps().rbegin(); step != flow_.steps().rend(); ++step) {
      if (fuser_.must_keep(*step->node)) {
        std::ranges::for_each(add_step(*step), [&](const auto& name) { fuser_.need(name); });
      }
    }
    if (std::ranges::count(layout_.indices, RowIndex::ends) == 0) {
      cannot_run_ragged(nullptr, "the model has no attention");
    }
    fuser_.finish();
    return {nodes_.complete(std::move(model_), fuser_.probes()), std::move(layout_),
            fuser_.unfused()};
  }

 private:
  std::string index(RowIndex which) { return nodes_.index(which); }

  bool fuse_attention(symbolic::Ref value) override {
    const std::optional<fusion::Attention> found = fusion::as_attention(layers_, &flow_, value);
    if (found) {
      const auto& mask = found->scores.key_mask;
      attention_nodes_.write(
          *found, value,
          {index(RowIndex::starts), index(RowIndex::ends), mask ? key_mask(*mask) : ""},
          found->queries.is_rotated() ? index(RowIndex::positions) : "");
    }
    return found.has_value();
  }

  /// An int64 tensor that is 0 for the masked tokens.
  std::string key_mask(const analysis::Conditions::Mask& mask) {
    const TensorInfo input = ir::request_inputs(flow_.model()).at(mask.input);
    if (input.type == DataType::int64 && mask.off == 0) {
      return input.name;
    }
    std::string& made = made_[input.name];
    if (made.empty()) {
      const std::string flags = nodes_.cast(input.name, DataType::int64);
      made = nodes_.add("Sub", {flags, nodes_.scalar(DataType::int64, mask.off)});
    }
    return made;
  }

  fusion::Names position_lookup(symbolic::Ref value) override {
    const std::string rows = constants_.at(layers_.name_of(value), 1, layout_.longest);
    return {nodes_.reshape(rows, {layout_.longest, -1}), index(RowIndex::positions)};
  }

  /// The tensor's shape in the row, with `open_size` for its tokens or its slots.
  Shape ragged_shape(symbolic::Ref value, std::int64_t open_size) const {
    const std::vector<Dimension> axes = nodes_.declaration_of(value).shape.value();
    if (std::ranges::count_if(axes, [](const Dimension& axis) { return !axis.size; }) != 1) {
      cannot_run_ragged(value->node, "works on pairs of tokens outside a recognised attention");
    }
    Shape shape(axes.size());
    std::ranges::transform(axes, shape.begin(),
                           [&](const Dimension& axis) { return axis.size.value_or(open_size); });
    return shape;
  }

  /// Adds a node that is not fused, and returns the tensors that it reads.
  std::vector<std::string> add_step(const Step& step) {
    const ir::Node& original = *step.node;
    const symbolic::Ref result = flow_.value(original.outputs[0]);
    const Shape shape = ragged_shape(result, -1);
    const auto give = [&](const std::string& tensor) {
      nodes_.push({"Identity", {tensor}, {original.outputs[0]}, {}, "", original.name});
      return std::vector{original.inputs[0]};
    };
    if (result == flow_.value(original.inputs[0])) {
      return give(original.inputs[0]);
    }
    if (step.role == Role::running_sum) {
      return give(nodes_.running_sum(original));
    }
    if (step.role != Role::per_token && step.role != Role::per_sequence) {
      return give(nodes_.reshape(pool(step), shape));
    }
    if (original.op == "Reshape") {
      return give(nodes_.reshape(original.inputs[0], shape));
    }
    ir::Node node = copy_for_packing(flow_, original);
    std::vector<std::string> reads = node.inputs;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      node.inputs[i] = original.op == "Expand" && i == 1
                           ? nodes_.constant(Tensor({std::ssize(shape)}, ragged_shape(result, 1)))
                           : operand(step, i);
    }
    nodes_.push(std::move(node));
    return reads;
  }

  std::string operand(const Step& step, std::size_t input) {
    using Operand = analysis::TokenFlow::Operand;
    const std::string& name = step.node->inputs[input];
    if (name.empty() || step.operands[input] == Operand::request) {
      return name;
    }
    const symbolic::Ref value = flow_.value(name);
    if (step.operands[input] == Operand::by_sequence) {
      Shape shape = ragged_shape(value, 1);
      shape[1] = -1;
      return nodes_.reshape(nodes_.gather(name, index(RowIndex::slots), 0), shape);
    }
    std::string constant = constants_.at(name, 1, layout_.longest);
    const symbolic::Axes token_axes = flow_.token_axes(value);
    if (token_axes.size() == 1 &&
        flow_.shape_of(value, 1, layout_.longest)[token_axes[0]] == layout_.longest) {
      return nodes_.gather(constant, index(RowIndex::positions), token_axes[0]);
    }
    // An elementwise operator broadcasts one row of a constant over all the slots.
    const bool broadcasts =
        token_axes.empty() &&
        flow_.value(step.node->outputs[0])->as<symbolic::Elementwise>() != nullptr;
    if (holds_sizes_of_request(value) || (!product(value->dims).constant() && !broadcasts)) {
      cannot_run_ragged(step.node, "depends on the batch size or the sequence length");
    }
    return constant;
  }

  static bool holds_sizes_of_request(symbolic::Ref value) {
    const auto* const known = value->as<symbolic::Known>();
    return known != nullptr && std::ranges::any_of(known->elements, [](const auto& element) {
             const auto* const whole = std::get_if<symbolic::Expr>(&element);
             return whole != nullptr && !whole->constant();
           });
  }

  /// Reduces a tensor of [1, tokens, ...] to one result for each slot.
  std::string pool(const Step& step) {
    const std::string& x = step.node->inputs[0];
    const symbolic::Ref value = flow_.value(x);
    if (step.role < Role::first_token) {
      cannot_run_ragged(step.node, "is in an attention that is not recognised");
    }
    if (step.role == Role::first_token) {
      return nodes_.gather(x, index(RowIndex::first_tokens), 1);
    }
    if (step.role == Role::sum && is_integer(value->type)) {
      return nodes_.gather(nodes_.running_sum(x, 1, false), index(RowIndex::last_tokens), 1);
    }
    if (value->type != DataType::float32) {
      cannot_run_ragged(step.node, "reduces a sequence in a type other than float32");
    }
    const fused::SequenceReduction reduction =
        step.role == Role::sum       ? fused::SequenceReduction::sum
        : step.role == Role::maximum ? fused::SequenceReduction::maximum
                                     : fused::SequenceReduction::minimum;
    const auto channels = static_cast<std::int64_t>(element_count(ragged_shape(value, 1)));
    return nodes_.add(fused::reduce_sequences,
                      {nodes_.reshape(x, {1, -1, channels}), index(RowIndex::first_tokens),
                       index(RowIndex::last_tokens)},
                      {ir::integer_attribute("reduction", static_cast<std::int64_t>(reduction))},
                      fused::domain);
  }

  const analysis::TokenFlow& flow_;
  ir::ConstantReader& reader_;
  RowLayout layout_;
  ir::Model model_;
  /// With two rows, the evaluator shows whether a reshape mixes sequences.
  symbolic::Evaluator evaluator_{reader_, flow_.sizes_for(2, layout_.longest)};
  fusion::Layers layers_{flow_.model().graph, flow_.program(), evaluator_};
  fusion::Fuser fuser_{layers_, reader_, model_, *this};
  fusion::AttentionNodes attention_nodes_{fuser_};
  RowNodes nodes_{flow_, layout_};
  SizedConstants constants_{flow_, nodes_};
  std::map<std::string, std::string> made_;  ///< The key mask that is made from each input.
};

}  // namespace

PackedGraph pack_ragged(const analysis::TokenFlow& flow, ir::ConstantReader& reader,
                        std::int64_t tokens) {
  return RaggedPacker(flow, reader, tokens).run();
}

}  // namespace shapelane::passes
