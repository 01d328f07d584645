#include "graph/passes/overflow_probes.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <ranges>

#include "graph/attributes.hpp"

namespace shapelane::passes {
namespace {

/// A magnitude rounds to infinity from here on.
constexpr double float16_overflow = 65520;
/// The distance between the largest float16 numbers.
constexpr double largest_float16_step = 32;

/// What is known about the true value behind a -infinity, when no other element shows an overflow
/// as +infinity or NaN. If the true value is surely negative, a Relu gives the right answer for it.
enum class MinusInfinity { below_the_range, negative, any_value };

/// What a float16 tensor may hold.
struct Float16Values {
  double bound{};         ///< The largest magnitude of a finite element.
  bool overflows_here{};  ///< True if the node that computes the tensor may itself overflow.
  bool may_be_infinite{};
  MinusInfinity minus_infinity{};
};

/// Which of a tensor's infinities and NaNs reach a probe.
enum class Detection { none, those_that_matter, all };

/// What the weights of a convolution or a matrix product do to large inputs.
struct WeightEffect {
  double gain = HUGE_VAL;  ///< The largest sum of magnitudes that one output multiplies by.
  /// True if each input meets weights of both signs. An infinity of either sign in the input then
  /// always gives +infinity or NaN in some channel.
  bool has_both_signs{};
};

std::int64_t integer_or(const ir::Node& node, const char* name, std::int64_t fallback) {
  const ir::Attribute* const attribute = ir::find_attribute(node.attributes, name);
  return attribute != nullptr ? ir::as_integer(*attribute) : fallback;
}

std::vector<std::int64_t> integers_or_none(const ir::Node& node, const char* name) {
  const ir::Attribute* const attribute = ir::find_attribute(node.attributes, name);
  return attribute != nullptr ? ir::as_integers(*attribute) : std::vector<std::int64_t>();
}

double magnitude_or_one(const ir::Node& node, const char* name) {
  const ir::Attribute* const attribute = ir::find_attribute(node.attributes, name);
  return attribute != nullptr ? std::abs(ir::as_real(*attribute)) : 1;
}

WeightEffect effect_of_weights(const ir::Node& node, const Float16Nodes& nodes) {
  const std::vector<float> weights = nodes.elements_of(node.inputs[1]);
  const Shape shape = weights.empty() ? Shape() : ir::shape_of(*nodes.constant(node.inputs[1]));
  const std::int64_t groups = integer_or(node, "group", 1);
  if ((node.op == "Conv" ? shape.empty() : shape.size() != 2) || groups < 1 ||
      shape[0] % groups != 0) {
    return {};
  }
  const bool rows_are_outputs = node.op == "Conv" || integer_or(node, "transB", 0) != 0;
  const auto rows = static_cast<std::size_t>(shape[0]);
  const std::size_t columns = weights.size() / rows;
  const std::size_t rows_per_group = rows / static_cast<std::size_t>(groups);
  constexpr unsigned positive = 1, negative = 2;  // Zero counts as both, because it gives NaN.
  std::vector<float> gains(rows_are_outputs ? rows : columns);
  std::vector<unsigned> signs(rows_are_outputs ? rows / rows_per_group * columns : rows);
  for (std::size_t row = 0; row < rows; ++row) {
    const std::size_t first_input = row / rows_per_group * columns;
    for (std::size_t column = 0; column < columns; ++column) {
      const float weight = weights[row * columns + column];
      gains[rows_are_outputs ? row : column] += std::abs(weight);
      signs[rows_are_outputs ? first_input + column : row] |=
          (weight >= 0 ? positive : 0) | (weight <= 0 ? negative : 0);
    }
  }
  return {std::ranges::max(gains) * magnitude_or_one(node, "alpha"),
          std::ranges::count(signs, positive | negative) == std::ssize(signs)};
}

/// Follows magnitudes forward through the float16 nodes, and then probes backward.
class ProbePlacer {
 public:
  explicit ProbePlacer(const Float16Nodes& nodes) : nodes_(nodes) {}

  std::vector<std::string> run() {
    for (const ir::Node* const node : nodes_.order()) {
      if (nodes_.operator_of(node) != nullptr) {
        add_values(*node);
      }
    }
    std::vector<std::string> probed;
    for (const std::string& name : std::views::reverse(order_)) {
      const Float16Values& values = values_.at(name);
      const bool leaves_float16 = nodes_.computes(name) && nodes_.is_needed_in_float32(name);
      detections_[name] = detection_by_readers(name);
      if (leaves_float16 ? values.may_be_infinite
                         : values.overflows_here && detections_[name] == Detection::none) {
        probed.push_back(name);
        detections_[name] = Detection::all;
      }
    }
    return probed;
  }

 private:
  using Growth = Float16Operator::Growth;
  using Propagation = Float16Operator::Propagation;

  /// An operand that no float16 node computes is a constant, or is cast from float32.
  Float16Values operand(const std::string& name) {
    if (!values_.contains(name)) {
      const std::vector<float> elements = nodes_.elements_of(name);
      values_[name] = elements.empty() ? Float16Values{largest_float16, true, true}
                                       : Float16Values{largest_magnitude(elements)};
      order_.push_back(name);
    }
    return values_[name];
  }

  void add_values(const ir::Node& node) {
    std::vector<Float16Values> operands;
    for (const std::string& name : nodes_.operands_of(node)) {
      operands.push_back(operand(name));
    }
    const Growth growth = nodes_.operator_of(&node)->growth;
    const WeightEffect weights =
        growth == Growth::weighted ? effect_of_weights(node, nodes_) : WeightEffect();
    const double reach = reach_of(node, operands, weights.gain);
    const bool overflows = !(reach < float16_overflow);
    const bool inherits = propagation_of(node) != Propagation::none &&
                          std::ranges::any_of(operands, &Float16Values::may_be_infinite);
    for (const std::string& output : node.outputs) {
      values_[output] = {std::fmin(reach, largest_float16), overflows, overflows || inherits,
                         inherits && !weights.has_both_signs ? minus_infinity_after(node, operands)
                                                             : MinusInfinity::below_the_range};
      order_.push_back(output);
    }
  }

  /// The largest magnitude that the node can compute from finite operands.
  double reach_of(const ir::Node& node, const std::vector<Float16Values>& operands,
                  double gain) const {
    const auto bound = [&](std::size_t i) { return i < operands.size() ? operands[i].bound : 0; };
    switch (nodes_.operator_of(&node)->growth) {
      case Growth::up_to_one:
        return 1;
      case Growth::sum:
        return bound(0) + bound(1);
      case Growth::product:
        return bound(0) * bound(1);
      case Growth::weighted:
        return bound(0) * gain + bound(2) * magnitude_or_one(node, "beta");
      case Growth::unknown:
        return HUGE_VAL;
      case Growth::clipped:
        if (operands.size() == 3) {
          return std::max(bound(1), bound(2));
        }
        break;
      case Growth::none:
        break;
    }
    return std::ranges::max(operands, {}, &Float16Values::bound).bound;
  }

  /// For a node whose operands may be infinite.
  MinusInfinity minus_infinity_after(const ir::Node& node,
                                     const std::vector<Float16Values>& operands) const {
    const Float16Operator& op = *nodes_.operator_of(&node);
    const MinusInfinity vaguest =
        std::ranges::max(operands, {}, &Float16Values::minus_infinity).minus_infinity;
    if (op.propagation == Propagation::positive) {
      return MinusInfinity::below_the_range;
    }
    if (node.op == "Add") {
      const bool adds_bias =
          std::ranges::min(operands, {}, &Float16Values::bound).bound < largest_float16_step;
      return adds_bias                                   ? vaguest
             : vaguest == MinusInfinity::below_the_range ? MinusInfinity::negative
                                                         : MinusInfinity::any_value;
    }
    const bool only_moves = ir::is_one_of(
        node, {"Concat", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"});
    return only_moves ? vaguest : MinusInfinity::any_value;
  }

  /// The operator's propagation, unless the node's attributes or its input make that weaker.
  Propagation propagation_of(const ir::Node& node) const {
    const auto exceeds_one = [](std::int64_t size) { return size > 1; };
    const MinusInfinity input = values_.at(node.inputs[0]).minus_infinity;
    if (node.op == "Relu" && input == MinusInfinity::any_value) {
      return Propagation::none;
    }
    // With dilations, ONNX Runtime uses a kernel of its own, which drops NaN.
    if (node.op == "MaxPool" &&
        (input != MinusInfinity::below_the_range ||
         std::ranges::any_of(integers_or_none(node, "dilations"), exceeds_one))) {
      return Propagation::none;
    }
    if (node.op == "Conv") {
      const std::vector<std::int64_t> strides = integers_or_none(node, "strides");
      const bool skips =
          std::ranges::any_of(strides, exceeds_one) &&
          !std::ranges::equal(strides, integers_or_none(node, "kernel_shape"), std::less_equal());
      return skips ? Propagation::used : Propagation::all;
    }
    return nodes_.operator_of(&node)->propagation;
  }

  /// One reader that carries everything to a probe is enough, whatever the other readers hide. That
  /// is why `x * sigmoid(x)` needs no probe. Otherwise each reader must carry what matters to it.
  Detection detection_by_readers(const std::string& name) const {
    std::vector<Detection> found;
    for (const ir::Node* const reader : nodes_.index().at(name).readers) {
      if (nodes_.operator_of(reader) == nullptr) {
        continue;
      }
      const Propagation propagation = propagation_of(*reader);
      Detection detection = propagation == Propagation::all    ? Detection::all
                            : propagation == Propagation::none ? Detection::none
                                                               : Detection::those_that_matter;
      for (const std::string& output : reader->outputs) {
        detection = std::min(detection, detections_.at(output));
      }
      found.push_back(detection);
    }
    return found.empty()                               ? Detection::none
           : std::ranges::max(found) == Detection::all ? Detection::all
                                                       : std::ranges::min(found);
  }

  const Float16Nodes& nodes_;
  std::vector<std::string> order_;  ///< The float16 tensors, each before those computed from it.
  std::unordered_map<std::string, Float16Values> values_;
  std::unordered_map<std::string, Detection> detections_;
};

}  // namespace

std::vector<std::string> tensors_to_probe(const Float16Nodes& nodes) {
  return ProbePlacer(nodes).run();
}

}  // namespace shapelane::passes
