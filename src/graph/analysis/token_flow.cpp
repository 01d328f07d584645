#include "graph/analysis/token_flow.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/text.hpp"
#include "graph/analysis/find_conditions.hpp"
#include "graph/symbolic/builder.hpp"
#include "graph/symbolic/inference.hpp"
#include "tensor/elements.hpp"

namespace shapelane::analysis {
namespace {

using namespace symbolic;  // NOLINT(google-build-using-namespace)

/// The model must accept this batch size, which stands for any.
constexpr std::int64_t many_rows = 1 << 16;

[[noreturn]] void cannot_pack(const ir::Node* node, const std::string& what) {
  throw Obstacle(Verdict::unknown, node, what);
}

bool holds_zeros(Ref value) {
  const std::optional<Ramp> ramp = as_ramp(value);
  return ramp && ramp->start == 0 && ramp->steps == Dims(value->rank(), 0);
}

}  // namespace

/// Tracks the token axes through the program, and fills in a `TokenFlow`.
class TokenFlow::Classifier {
 public:
  explicit Classifier(TokenFlow& flow) : flow_(flow), program_(flow.program_) {}

  void run(ir::ConstantReader& reader, std::span<const double> pad_values) {
    find_dimensions();
    std::vector<Ref> outputs;
    std::ranges::transform(flow_.outputs_, std::back_inserter(outputs),
                           [&](std::size_t output) { return program_.outputs[output]; });
    for (const auto& [symbol, purpose] :
         {std::pair(flow_.batch_, Purpose::merging), std::pair(flow_.length_, Purpose::padding)}) {
      tracked_ = track(program_, outputs, symbol, purpose);
      if (tracked_.obstacle) {
        throw Obstacle(*tracked_.obstacle);
      }
    }
    flow_.facts_.resize(program_.values.size());
    spread(&Facts::varies, [](std::size_t /*input*/) { return true; });
    for (const Ref value : tracked_.live) {
      primitives_[value->node].push_back(value);
      Facts& facts = flow_.facts_[value->id];
      facts.is_block_diagonal = is_block_diagonal(value);
      facts.use = facts.varies ? Operand::request : use_of_constant(value);
    }
    find_steps();
    check_values(reader, pad_values);
    spread(&Facts::holds_data, [&](std::size_t input) {
      return std::ranges::count(flow_.conditions_.masks, input, &Conditions::Mask::input) == 0;
    });
  }

 private:
  const Facts& facts_of(Ref value) const { return flow_.facts_[value->id]; }
  const std::vector<TrackedAxis>& axes_of(Ref value) const {
    return tracked_.by_value[value->id].axes;
  }

  /// True for a tensor of [batch, length, ...] whose other sizes are fixed.
  bool is_by_token(Ref value) const {
    return value->rank() >= 2 && value->dims[0] == batch_ && value->dims[1] == length_ &&
           product(std::span(value->dims).subspan(2)).constant();
  }

  /// True for a tensor of [batch, ...] whose other sizes are fixed.
  bool is_by_sequence(Ref value) const {
    return value->rank() >= 1 && value->dims[0] == batch_ &&
           product(std::span(value->dims).subspan(1)).constant();
  }

  /// True if each token axis has one position for each token, and is folded with no other axis.
  bool has_plain_axes(Ref value) const {
    return std::ranges::all_of(flow_.token_axes(value),
                               [&](std::size_t axis) { return value->dims[axis] == length_; });
  }

  void find_dimensions() {
    const std::vector<TensorInfo> inputs = ir::request_inputs(flow_.model_);
    const auto first = std::ranges::find(inputs, false, &TensorInfo::optional);
    if (first == inputs.end()) {
      cannot_pack(nullptr, "the model has no required input");
    }
    const Dims& dims = program_.inputs[static_cast<std::size_t>(first - inputs.begin())]->dims;
    if (dims.size() >= 2 && dims[0].as_symbol() && dims[1].as_symbol() && dims[0] != dims[1]) {
      batch_ = dims[0];
      length_ = dims[1];
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i].optional && !(is_by_token(program_.inputs[i]) && can_pack(inputs[i].type))) {
        cannot_pack(nullptr, fmt::format("input {} is not a tensor of [batch, length, ...] with "
                                         "the model's dynamic batch size and sequence length",
                                         quote(inputs[i].name)));
      }
    }
    flow_.batch_ = batch_.as_symbol().value();
    flow_.length_ = length_.as_symbol().value();
  }

  /// Sets `fact` for the chosen inputs, and for all that is computed from them.
  template <class Chosen>
  void spread(bool Facts::*fact, const Chosen& is_chosen) {
    for (const Value& value : program_.values) {
      const Input* const input = value.as<Input>();
      flow_.facts_[value.id].*fact =
          input != nullptr
              ? is_chosen(input->index)
              : std::ranges::any_of(value.operands, [&](Ref each) { return facts_of(each).*fact; });
    }
  }

  bool works_along_tokens(Ref value) const {
    const Axes along = axes_worked_on(value);
    return std::ranges::any_of(value->operands, [&](Ref operand) {
      return std::ranges::any_of(axes_of(operand), [&](const TrackedAxis& tracked) {
        return std::ranges::count(along, tracked.axis) > 0;
      });
    });
  }

  /// How the operation itself, apart from its operands, depends on the tokens' positions.
  Operand own_use(Ref value) const {
    const Tracking& tracking = tracked_.by_value[value->id];
    if (std::ranges::any_of(tracking.axes, [&](const auto& a) { return a.extent != length_; })) {
      return Operand::by_position;
    }
    if (const Ramp* const ramp = value->as<Ramp>()) {
      Expr shift;
      bool moves = false;
      for (const TrackedAxis& tracked : tracking.axes) {
        shift = shift + ramp->steps[tracked.axis];
        moves = moves || ramp->steps[tracked.axis] != 0;
      }
      return shift != 0 ? Operand::by_position : moves ? Operand::by_distance : Operand::constant;
    }
    // A slice that makes a token axis out of a fixed axis reads a table of positions.
    const Slice* const slice = value->as<Slice>();
    const bool reads_table = slice != nullptr && value->dims[slice->axis].depends_on(flow_.length_);
    return reads_table || works_along_tokens(value) ? Operand::by_position : Operand::constant;
  }

  Operand use_of_constant(Ref value) const {
    // The check of values takes every softmax over tokens to get a block-diagonal mask.
    if (value->as<Softmax>() != nullptr && works_along_tokens(value)) {
      cannot_pack(value->node, "takes a softmax over positions alone");
    }
    Operand use = own_use(value);
    for (const Ref operand : value->operands) {
      use = std::max(use, facts_of(operand).use);
    }
    return use;
  }

  /// Quantizing and dequantizing with one zero point gives a zero back exactly.
  bool dequantizes_block_diagonal(const ir::Node& node) const {
    const ir::Node* const source = flow_.producer(node.inputs.at(0));
    const auto zero_point = [&](const ir::Node& each) -> std::optional<std::vector<Scalar>> {
      if (each.inputs.size() < 3 || each.inputs[2].empty()) {
        return std::vector<Scalar>{Expr(0)};
      }
      const Known* const known = flow_.value(each.inputs[2])->as<Known>();
      return known == nullptr ? std::nullopt : std::optional(known->elements);
    };
    return source != nullptr && source->op == "QuantizeLinear" && zero_point(node) &&
           zero_point(node) == zero_point(*source) &&
           facts_of(flow_.value(source->inputs[0])).is_block_diagonal;
  }

  bool is_block_diagonal(Ref value) const {
    if (axes_of(value).size() != 2 || !facts_of(value).varies || value->node == nullptr) {
      return false;
    }
    if (works_along_tokens(value)) {
      return value->as<Softmax>() != nullptr;
    }
    if (value->node->op == "DequantizeLinear") {
      return dequantizes_block_diagonal(*value->node);
    }
    const std::vector<Ref>& operands = value->operands;
    const auto is_kept = [&](Ref each) { return facts_of(each).is_block_diagonal; };
    const Elementwise* const step = value->as<Elementwise>();
    if (step == nullptr) {
      return (value->as<Rearrange>() != nullptr || value->as<Reshape>() != nullptr) &&
             is_kept(operands[0]);
    }
    if (step->function == Function::select) {
      return std::ranges::all_of(std::span(operands).subspan(1),
                                 [&](Ref each) { return is_kept(each) || holds_zeros(each); });
    }
    return (step->function == Function::cast || step->function == Function::multiply) &&
           std::ranges::any_of(operands, is_kept);
  }

  void find_steps() {
    std::unordered_set<std::string_view> needed;
    for (const std::size_t output : flow_.outputs_) {
      const Ref value = program_.outputs[output];
      const std::string& name = flow_.model_.graph.outputs[output].name;
      if (!flow_.varies(value) || !can_pack(value->type) ||
          !(is_by_token(value) || is_by_sequence(value))) {
        cannot_pack(flow_.producer(name),
                    fmt::format("gives the output {}, which has neither one result for each token "
                                "nor one for each sequence",
                                quote(name)));
      }
      needed.insert(name);
    }
    const std::vector<const ir::Node*> order = ir::in_topological_order(flow_.model_.graph.nodes);
    std::vector<const ir::Node*> nodes;
    for (auto node = order.rbegin(); node != order.rend(); ++node) {
      if (std::ranges::any_of((*node)->outputs, [&](const std::string& name) {
            return needed.contains(name) && flow_.varies(flow_.value(name));
          })) {
        nodes.push_back(*node);
        std::ranges::copy_if(data_inputs(**node), std::inserter(needed, needed.end()),
                             [](const std::string& name) { return !name.empty(); });
      }
    }
    std::transform(nodes.rbegin(), nodes.rend(), std::back_inserter(flow_.steps_),
                   [&](const ir::Node* node) { return classify(*node); });
  }

  /// CastLike reads only the type of its second input.
  static std::span<const std::string> data_inputs(const ir::Node& node) {
    return std::span(node.inputs).first(node.op == "CastLike" ? 1 : node.inputs.size());
  }

  Step classify(const ir::Node& node) {
    if (std::ranges::any_of(node.attributes, [](const auto& a) { return !a.graphs.empty(); })) {
      cannot_pack(&node, "has a subgraph");
    }
    const Ref result = flow_.value(node.outputs.front());
    Step step{&node, flow_.token_axes(result).empty() ? Role::per_sequence : Role::per_token};
    std::vector<Ref> along;
    for (const Ref value : primitives_[&node]) {
      if (flow_.varies(value) && works_along_tokens(value)) {
        along.push_back(value);
      } else if (own_use(value) == Operand::by_position) {
        cannot_pack(&node, "uses the positions of tokens in a way that packing does not cover");
      }
    }
    if (!along.empty()) {
      const std::optional<Role> role = along.size() == 1 ? role_of(along[0]) : std::nullopt;
      if (!role) {
        cannot_pack(&node, "combines tokens in a way that packing does not cover");
      }
      step.role = *role;
    }
    find_operands(step, result);
    return step;
  }

  /// The role of the node to which `value` belongs, which works along a token axis.
  std::optional<Role> role_of(Ref value) const {
    const ir::Node& node = *value->node;
    const Ref source = value->operands[0];
    const std::size_t token_axes = axes_of(source).size();
    const Reduce* const reduce = value->as<Reduce>();
    if (reduce != nullptr && reduce->kind == Reduction::sum && facts_of(source).is_block_diagonal &&
        axes_of(value).size() == 1) {
      return Role::attention_values;
    }
    if (source != flow_.value(node.inputs[0]) || !has_plain_axes(source) ||
        axes_worked_on(value).size() != 1) {
      return std::nullopt;
    }
    if (node.op == "Softmax" && token_axes == 2) {
      return Role::attention_weights;
    }
    // With floats, one sequence's large sum would cost the next its precision.
    if (node.op == "CumSum" && token_axes == 1 && !value->as<Scan>()->reverse &&
        is_integer(value->type)) {
      return Role::running_sum;
    }
    if (!is_by_token(source) || !is_by_sequence(flow_.value(node.outputs[0]))) {
      return std::nullopt;
    }
    if (const Slice* const slice = value->as<Slice>()) {
      const bool takes_first =
          (node.op == "Gather" || node.op == "Slice") && slice->start == 0 &&
          product(flow_.value(node.outputs[0])->dims) * length_ == product(source->dims) &&
          value->dims[1] == 1;
      return takes_first ? std::optional(Role::first_token) : std::nullopt;
    }
    return node.op == "ReduceSum"   ? std::optional(Role::sum)
           : node.op == "ReduceMax" ? std::optional(Role::maximum)
           : node.op == "ReduceMin" ? std::optional(Role::minimum)
                                    : std::nullopt;
  }

  void find_operands(Step& step, Ref result) {
    const ir::Node& node = *step.node;
    // A constant that none of the node's primitives reads only gives a shape or an order of
    // elements, as an exporter's `mask[rows, columns]` does. It keeps the positions of the row.
    std::unordered_set<Ref> unexplained;
    for (const Ref value : primitives_[&node]) {
      for (const Ref operand : value->operands) {
        if (operand->node != &node && facts_of(operand).use > Operand::constant) {
          unexplained.insert(operand);
        }
      }
    }
    const std::unordered_set<Ref> read = unexplained;
    for (const std::string& name : data_inputs(node)) {
      const Ref operand = name.empty() ? nullptr : flow_.value(name);
      unexplained.erase(operand);
      step.operands.push_back(operand != nullptr && flow_.varies(operand)
                                  ? use_of_request(step, operand, result)
                              : read.contains(operand) ? facts_of(operand).use
                                                       : Operand::constant);
      if (read.contains(operand) && !has_plain_axes(operand)) {
        unexplained.insert(operand);
      }
    }
    if (!unexplained.empty()) {
      cannot_pack(&node, "uses the positions of tokens in a way that packing does not cover");
    }
    step.operands.resize(node.inputs.size(), Operand::constant);
  }

  Operand use_of_request(const Step& step, Ref operand, Ref result) {
    if (flow_.token_axes(operand).empty() == (step.role == Role::per_sequence)) {
      return Operand::request;
    }
    const auto is_elementwise = [](Ref value) {
      return value->as<Elementwise>() != nullptr || value->as<Known>() != nullptr;
    };
    if (step.role != Role::per_token || !is_by_sequence(operand) || !is_by_token(result) ||
        operand->rank() != result->rank() || operand->dims[1] != 1 ||
        !(step.node->op == "Expand" ||
          std::ranges::all_of(primitives_[step.node], is_elementwise))) {
      cannot_pack(step.node, "combines tokens with results for whole sequences");
    }
    return Operand::by_sequence;
  }

  /// The padding proof shows that a table of positions does not depend on the length, and finds the
  /// conditions under which a block-diagonal mask outweighs the model's own.
  void check_values(ir::ConstantReader& reader, std::span<const double> pad_values) {
    WeightBounds weights(reader);
    const Padding padding{program_, tracked_, flow_.length_, pad_values};
    Padding packing = padding;
    packing.adds_block_mask = true;
    std::variant<Conditions, Obstacle> found = find_conditions(packing, weights);
    if (const Obstacle* const obstacle = std::get_if<Obstacle>(&found)) {
      throw Obstacle(*obstacle);
    }
    flow_.conditions_ = std::get<Conditions>(std::move(found));
    flow_.masks_padding_ = !check_padded_values(padding, flow_.conditions_, weights);
  }

  TokenFlow& flow_;
  const Program& program_;
  Expr batch_{-1};
  Expr length_{-1};
  TrackedProgram tracked_;  ///< Follows the sequence length.
  /// The values that the outputs need, by the node that they come from.
  std::unordered_map<const ir::Node*, std::vector<Ref>> primitives_;
};

TokenFlow::TokenFlow(const ir::Model& model, ir::ConstantReader& reader, const Question& question)
    : model_(model), outputs_(question.outputs), program_(infer_shapes(model, reader)) {
  for (const ir::Node& node : model.graph.nodes) {
    for (const std::string& output : node.outputs) {
      producers_[output] = &node;
    }
  }
  Classifier(*this).run(reader, question.pad_values);
}

bool TokenFlow::covers(std::int64_t length) const {
  return std::ranges::all_of(program_.constraints, [&](const Constraint& constraint) {
    const auto holds = [&](std::int64_t rows) {
      const std::int64_t value = evaluate(constraint.value, rows, length);
      return constraint.is_equality ? value == 0 : value >= 0;
    };
    return holds(1) && holds(many_rows);
  });
}

const ir::Node* TokenFlow::producer(const std::string& name) const {
  const auto found = producers_.find(name);
  return found == producers_.end() ? nullptr : found->second;
}

Axes TokenFlow::token_axes(Ref value) const {
  Axes axes = axes_from(0, value->rank());
  std::erase_if(axes, [&](std::size_t axis) { return !value->dims[axis].depends_on(length_); });
  return axes;
}

std::vector<std::int64_t> TokenFlow::sizes_for(std::int64_t rows, std::int64_t length) const {
  std::vector<std::int64_t> sizes(std::max(batch_, length_) + 1);
  sizes[batch_] = rows;
  sizes[length_] = length;
  return sizes;
}

std::int64_t TokenFlow::evaluate(const Expr& size, std::int64_t rows, std::int64_t length) const {
  const std::optional<std::int64_t> number = size.evaluate(sizes_for(rows, length));
  if (!number) {
    cannot_pack(nullptr, "the graph computes sizes that the analysis cannot follow");
  }
  return *number;
}

Shape TokenFlow::shape_of(Ref value, std::int64_t rows, std::int64_t length) const {
  Shape shape;
  std::ranges::transform(value->dims, std::back_inserter(shape),
                         [&](const Expr& size) { return evaluate(size, rows, length); });
  return shape;
}

}  // namespace shapelane::analysis
