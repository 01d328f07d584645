#include "graph/passes/float16_nodes.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "graph/attributes.hpp"
#include "graph/initializers.hpp"

namespace shapelane::passes {
namespace {

/// Below this, float16 has fewer than its usual 11 bits.
constexpr double smallest_normal_float16 = 0x1p-14;
/// A product that sums fewer terms gains nothing from tensor cores. It often scales positions or
/// time steps, which need all their digits.
constexpr std::int64_t min_summed_terms = 8;

constexpr std::string_view needs_float32 =
    "sums, norms, softmax and operators without a float16 rule keep float32's range and digits";
constexpr std::string_view has_no_weights =
    "a product without constant weights, such as attention's scores, needs float32's digits";
constexpr std::string_view has_unfit_constant = "a constant is too large or too small for float16";
constexpr std::string_view is_short_product = "a product of so few terms gains nothing";
constexpr std::string_view is_beside_float32 =
    "the neighbouring nodes are in float32, and a cast would cost more than it saves";

/// True if float16 holds the values as precisely as it holds ordinary numbers.
bool fits_float16(const std::vector<float>& values) {
  const double largest = largest_magnitude(values);
  return largest <= largest_float16 && (largest == 0 || largest >= smallest_normal_float16);
}

bool sums_few_terms(const ir::Node& node, const Shape& weights) {
  const ir::Attribute* const transposed = ir::find_attribute(node.attributes, "transB");
  const std::size_t axis = transposed != nullptr && ir::as_integer(*transposed) != 0 ? 1 : 0;
  return weights.size() == 2 && weights[axis] < min_summed_terms;
}

}  // namespace

double largest_magnitude(const std::vector<float>& values) {
  float largest = 0;
  for (const float value : values) {
    largest = std::isnan(value) ? HUGE_VALF : std::max(largest, std::abs(value));
  }
  return largest;
}

Float16Nodes::Float16Nodes(const ir::Model& model, const ir::ConstantReader& reader)
    : index_(model),
      reader_(reader),
      opset_(model.opsets.contains("") ? model.opsets.at("") : 0),
      order_(ir::in_topological_order(model.graph.nodes)) {
  for (const ir::Node* const node : order_) {
    const Float16Operator* const op = find_float16_operator(*node, opset_);
    const std::optional<std::string_view> obstacle =
        op == nullptr                                     ? needs_float32
        : op->growth == Float16Operator::Growth::weighted ? obstacle_for_product(*node)
                                                          : obstacle_for_follower(*node);
    if (obstacle) {
      reasons_[node] = *obstacle;
    } else {
      chosen_[node] = op;
    }
  }
  for (const ir::Node* const node : std::views::reverse(order_)) {
    if (operator_of(node) != nullptr && saves_no_cast(*node)) {
      chosen_.erase(node);
      reasons_[node] = is_beside_float32;
    }
  }
}

const Float16Operator* Float16Nodes::operator_of(const ir::Node* node) const {
  const auto found = chosen_.find(node);
  return found == chosen_.end() ? nullptr : found->second;
}

std::vector<std::string> Float16Nodes::operands_of(const ir::Node& node) const {
  const Float16Operator& op = *find_float16_operator(node, opset_);
  std::vector<std::string> operands;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (op.is_operand(i) && !node.inputs[i].empty()) {
      operands.push_back(node.inputs[i]);
    }
  }
  return operands;
}

bool Float16Nodes::computes(const std::string& name) const {
  return chosen_.contains(index_.at(name).producer);
}

bool Float16Nodes::is_needed_in_float32(const std::string& name) const {
  const auto reads_float32 = [&](const ir::Node* reader) {
    return chosen_.contains(reader) ? std::ranges::count(reader->inputs, name) >
                                          std::ranges::count(operands_of(*reader), name)
                                    : !reads_only_the_shape(*reader);
  };
  const ir::GraphIndex::Entry& entry = index_.at(name);
  return entry.is_output || std::ranges::any_of(entry.readers, reads_float32);
}

const ir::Constant* Float16Nodes::constant(const std::string& name) const {
  const ir::GraphIndex::Entry* entry = &index_.at(name);
  // The count ends the search in an invalid graph that has a cycle.
  for (std::size_t steps = 0;
       steps < order_.size() && entry->producer != nullptr && entry->producer->op == "Identity";
       ++steps) {
    entry = &index_.at(entry->producer->inputs.at(0));
  }
  return entry->constant ? &*entry->constant : nullptr;
}

std::vector<float> Float16Nodes::elements_of(const std::string& name) const {
  const ir::Constant* const found = constant(name);
  return found == nullptr ? std::vector<float>() : ir::floats_of(*found, reader_);
}

std::optional<std::string_view> Float16Nodes::obstacle_for_product(const ir::Node& node) const {
  const std::string& weights = node.inputs.at(1);
  if (index_.at(weights).type != DataType::float32 || index_.at(weights).varies ||
      !index_.at(node.inputs[0]).varies) {
    return has_no_weights;
  }
  if (!fits_float16(elements_of(weights)) ||
      (node.inputs.size() > 2 &&
       largest_magnitude(elements_of(node.inputs[2])) > largest_float16)) {
    return has_unfit_constant;
  }
  if (constant(weights) != nullptr && sums_few_terms(node, ir::shape_of(*constant(weights)))) {
    return is_short_product;
  }
  return std::nullopt;
}

std::optional<std::string_view> Float16Nodes::obstacle_for_follower(const ir::Node& node) const {
  const std::vector<std::string> operands = operands_of(node);
  const auto is_computed = [&](const std::string& name) { return computes(name); };
  if (std::ranges::none_of(operands, is_computed)) {
    return is_beside_float32;
  }
  for (const std::string& operand : operands) {
    const std::vector<float> elements = elements_of(operand);
    if (elements.empty() && !computes(operand)) {
      return is_beside_float32;
    }
    if (!fits_float16(elements)) {
      return has_unfit_constant;
    }
  }
  if (node.op == "Div") {
    const std::vector<float> divisors = elements_of(node.inputs.at(1));
    if (divisors.empty() ||
        std::ranges::any_of(divisors, [](float x) { return std::abs(x) < 1; })) {
      return needs_float32;
    }
  }
  return std::nullopt;
}

/// True if the node's operands are cast to float32 anyway, and only float32 nodes read its results.
bool Float16Nodes::saves_no_cast(const ir::Node& node) const {
  const auto is_at_hand = [&](const std::string& name) {
    return !computes(name) || is_needed_in_float32(name);
  };
  const auto is_read_in_float16 = [&](const std::string& name) {
    return std::ranges::any_of(index_.at(name).readers,
                               [&](const ir::Node* reader) { return chosen_.contains(reader); });
  };
  return operator_of(&node)->growth != Float16Operator::Growth::weighted &&
         std::ranges::all_of(operands_of(node), is_at_hand) &&
         std::ranges::none_of(node.outputs, is_read_in_float16);
}

}  // namespace shapelane::passes
