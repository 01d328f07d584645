#include "graph/fusion/layers.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "graph/attributes.hpp"

namespace shapelane::fusion {
namespace {

using symbolic::Dims;
using symbolic::Evaluator;

/// An activation with more steps than this is not looked for.
constexpr int deepest_activation = 16;

double attribute_or(Ref value, const char* name, std::int64_t fallback) {
  const ir::Attribute* const found = ir::find_attribute(value->node->attributes, name);
  return static_cast<double>(found != nullptr ? ir::as_integer(*found) : fallback);
}

double attribute_or(Ref value, const char* name, double fallback) {
  const ir::Attribute* const found = ir::find_attribute(value->node->attributes, name);
  return found != nullptr ? ir::as_real(*found) : fallback;
}

bool is_weight(Ref value) {
  const auto* const known = value->as<symbolic::Known>();
  const auto is_fixed = [](const symbolic::Scalar& element) {
    const auto* const whole = std::get_if<symbolic::Expr>(&element);
    return whole == nullptr || whole->constant();
  };
  return value->as<symbolic::Stored>() != nullptr ||
         (known != nullptr && std::ranges::all_of(known->elements, is_fixed));
}

/// True for a float32 [batch, length, channels] whose channels the fused operators take.
bool has_fusable_shape(Ref value) {
  const std::int64_t channels = value->rank() == 3 ? value->dims[2].constant().value_or(0) : 0;
  return value->type == DataType::float32 && channels > 0 &&
         channels % fused::channel_multiple == 0;
}

bool is_vector_for(Ref vector, Ref tensor) {
  return is_weight(vector) && vector->rank() >= 1 && vector->rank() <= tensor->rank() &&
         vector->dims.back() == tensor->dims.back() &&
         symbolic::product(vector->dims) == tensor->dims.back();
}

double activate(fused::Activation activation, double x) {
  using enum fused::Activation;
  return activation == gelu        ? symbolic::gelu(x)
         : activation == gelu_tanh ? symbolic::gelu_tanh(x)
         : activation == relu      ? std::max(x, 0.0)
                                   : x / (1 + std::exp(-x));
}

/// Compares the function from `input` to `result` with the activation, over all of float16's range.
bool computes(fused::Activation activation, Ref input, Ref result, Evaluator& evaluator) {
  constexpr auto magnitudes =
      std::to_array({0.0, 0.01, 0.1, 0.3, 0.6, 1.0, 1.5, 2.0, 2.7, 3.5, 5.0, 8.0, 30.0, 65504.0});
  const auto agrees_at = [&](double x) {
    const double y = evaluator.evaluate({result, 0}, [&](Evaluator::Element element) {
      return element.value == input ? std::optional(x) : std::nullopt;
    });
    return std::abs(y - activate(activation, x)) <= 1e-5 * std::abs(x);
  };
  try {
    return std::ranges::all_of(magnitudes, [&](double x) { return agrees_at(x) && agrees_at(-x); });
  } catch (const symbolic::Unsupported&) {
    return false;
  }
}

}  // namespace

Layers::Layers(const ir::Graph& graph, const symbolic::Program& program,
               symbolic::Evaluator& evaluator)
    : program_(program), evaluator_(evaluator), names_(program.values.size()) {
  const auto add_name = [&](const std::string& name) {
    if (const auto found = program.by_name.find(name);
        found != program.by_name.end() && name_of(found->second).empty()) {
      names_[found->second->id] = name;
    }
  };
  std::ranges::for_each(graph.initializers, add_name, &ir::Constant::name);
  std::ranges::for_each(graph.inputs, add_name, &ir::ValueInfo::name);
  for (const ir::Node* const node : ir::in_topological_order(graph.nodes)) {
    std::ranges::for_each(node->outputs, add_name);
  }
  for (const symbolic::Value& each : program.values) {
    varies_.push_back(each.as<symbolic::Input>() != nullptr ||
                      each.as<symbolic::Opaque>() != nullptr ||
                      std::ranges::any_of(each.operands, [&](Ref x) { return varies(x); }));
  }
}

std::vector<Ref> Layers::inputs_of(Ref value, std::string_view op) const {
  const ir::Node* const node = value->node;
  std::vector<Ref> inputs;
  if (node == nullptr || node->op != op || !node->domain.empty() ||
      value->as<symbolic::Opaque>() != nullptr || node->outputs[0] != name_of(value)) {
    return inputs;
  }
  for (const std::string& name : node->inputs) {
    if (!name.empty()) {
      inputs.push_back(this->value(name));
    }
  }
  return inputs;
}

std::optional<Linear> Layers::as_linear(Ref value) const {
  const std::optional<Linear> linear =
      has_fusable_shape(value) ? as_linear_rows(value) : std::nullopt;
  return linear && linear->input->dims[0] == value->dims[0] ? linear : std::nullopt;
}

std::optional<Linear> Layers::as_linear_rows(Ref value) const {
  const auto* const slice = value->as<symbolic::Slice>();
  if (value->rank() < 2 || !value->dims.back().constant() ||
      (slice != nullptr &&
       (slice->axis + 1 != value->rank() || slice->step != 1 || !slice->start.constant()))) {
    return std::nullopt;
  }
  Ref whole = slice != nullptr ? value->operands[0] : value;
  const Ref bias = skip_vector(whole, "Add");
  std::optional<Linear> linear = as_product(before_flattening(whole));
  if (!linear || (bias != nullptr && linear->bias != nullptr) ||
      !has_fusable_shape(linear->input) || name_of(linear->input).empty()) {
    return std::nullopt;
  }
  linear->bias = bias != nullptr ? bias : linear->bias;
  linear->first = slice != nullptr ? slice->start.constant().value() : 0;
  linear->columns = value->dims.back().constant().value();
  return linear;
}

std::optional<ActivatedLinear> Layers::as_activated(Ref value) const {
  if (std::optional<ActivatedLinear> found = as_ungated(value)) {
    return found;
  }
  const std::vector<Ref> factors = inputs_of(value, "Mul");
  for (std::size_t side = 0; side < factors.size(); ++side) {
    std::optional<ActivatedLinear> found = as_ungated(factors[side]);
    const std::optional<Linear> gate = as_linear(factors.at(1 - side));
    if (found && gate && gate->input == found->linear.input) {
      found->gate = gate;
      return found;
    }
  }
  return std::nullopt;
}

std::optional<LinearSum> Layers::as_linear_sum(Ref value) const {
  if (const std::optional<Linear> linear = as_linear(value)) {
    return LinearSum{*linear, nullptr};
  }
  const std::vector<Ref> terms = inputs_of(value, "Add");
  for (std::size_t side = 0; side < terms.size(); ++side) {
    const Ref residual = terms.at(1 - side);
    if (const std::optional<Linear> linear = as_linear(terms[side]);
        linear && varies(residual) && residual->dims == terms[side]->dims) {
      return LinearSum{*linear, residual};
    }
  }
  return std::nullopt;
}

std::optional<Norm> Layers::as_norm(Ref value) const {
  if (!has_fusable_shape(value) || value->dims[2].lower() > fused::max_norm_channels) {
    return std::nullopt;
  }
  for (const std::string_view op :
       {"LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"}) {
    const std::vector<Ref> inputs = inputs_of(value, op);
    if (inputs.size() < 2) {
      continue;
    }
    const double axis = attribute_or(value, "axis", std::int64_t{-1});
    const auto fits = [&](Ref vector) { return is_vector_for(vector, value); };
    if ((axis != -1 && axis != 2) || !std::all_of(inputs.begin() + 1, inputs.end(), fits)) {
      return std::nullopt;
    }
    return Norm{inputs[0], inputs[1], inputs.size() > 2 ? inputs[2] : nullptr,
                attribute_or(value, "epsilon", 1e-5), op != "LayerNormalization"};
  }
  return as_spelled_out_norm(value);
}

Ref Layers::skip_vector(Ref& value, std::string_view op) const {
  const std::vector<Ref> inputs = inputs_of(value, op);
  for (std::size_t side = 0; side < inputs.size(); ++side) {
    if (is_vector_for(inputs[side], value) && inputs.at(1 - side)->dims == value->dims) {
      value = inputs[1 - side];
      return inputs[side];
    }
  }
  return nullptr;
}

/// Looks through a reshape that only splits or joins the axes before the channels.
Ref Layers::before_flattening(Ref value) const {
  const std::vector<Ref> inputs = inputs_of(value, "Reshape");
  return !inputs.empty() && inputs[0]->rank() > 1 && inputs[0]->dims.back() == value->dims.back()
             ? inputs[0]
             : value;
}

std::optional<Linear> Layers::as_product(Ref value) const {
  std::vector<Ref> inputs = inputs_of(value, "MatMul");
  inputs = inputs.empty() ? inputs_of(value, "Gemm") : inputs;
  if (inputs.size() < 2 || inputs[1]->rank() != 2 || !varies(inputs[0]) ||
      attribute_or(value, "alpha", 1.0) != 1 || attribute_or(value, "beta", 1.0) != 1 ||
      attribute_or(value, "transA", std::int64_t{0}) != 0 ||
      (inputs.size() > 2 && !is_vector_for(inputs[2], value))) {
    return std::nullopt;
  }
  const auto* const move = inputs[1]->as<symbolic::Rearrange>();
  const bool is_swapped = move != nullptr && move->axes == symbolic::AxisMap{1, 0} &&
                          inputs[1]->dims == Dims(inputs[1]->operands[0]->dims.rbegin(),
                                                  inputs[1]->operands[0]->dims.rend());
  const Ref weight = is_swapped ? inputs[1]->operands[0] : inputs[1];
  if (!is_weight(weight)) {
    return std::nullopt;
  }
  return Linear{inputs[0]->rank() == 2 ? before_flattening(inputs[0]) : inputs[0],
                weight,
                is_swapped != (attribute_or(value, "transB", std::int64_t{0}) != 0),
                inputs.size() > 2 ? inputs[2] : nullptr,
                0,
                0};
}

/// Finds a function of one linear layer and of scalars, and identifies it by its values.
std::optional<ActivatedLinear> Layers::as_ungated(Ref value) const {
  Ref input = nullptr;
  std::optional<Linear> linear;
  std::vector<Ref> unexplained = {value};
  for (int steps = 0; !unexplained.empty();) {
    const Ref each = unexplained.back();
    unexplained.pop_back();
    if (each == input || as_scalar(each)) {
      continue;
    }
    if (input == nullptr && (linear = as_linear(each))) {
      input = each;
    } else if (each->as<symbolic::Elementwise>() != nullptr && ++steps <= deepest_activation) {
      unexplained.insert(unexplained.end(), each->operands.begin(), each->operands.end());
    } else {
      return std::nullopt;
    }
  }
  using enum fused::Activation;
  for (const fused::Activation activation : {gelu, gelu_tanh, relu, silu}) {
    if (linear && value->type == input->type && value->dims == input->dims &&
        computes(activation, input, value, evaluator_)) {
      return ActivatedLinear{*linear, activation};
    }
  }
  return std::nullopt;
}

/// Matches `centered / sqrt(mean(centered * centered) + epsilon) * scale + shift`.
std::optional<Norm> Layers::as_spelled_out_norm(Ref value) const {
  Norm norm{};
  norm.shift = skip_vector(value, "Add");
  norm.scale = skip_vector(value, "Mul");

  std::vector<Ref> quotient = inputs_of(value, "Div");
  const std::vector<Ref> factors = inputs_of(value, "Mul");
  for (std::size_t side = 0; side < factors.size(); ++side) {
    const std::vector<Ref> division = inputs_of(factors[side], "Div");
    if (!inputs_of(factors[side], "Reciprocal").empty() ||
        (!division.empty() && as_scalar(division[0]) == 1)) {
      quotient = {factors.at(1 - side), factors[side]->operands.at(1)};
    }
  }
  const std::vector<Ref> root = quotient.empty() ? quotient : inputs_of(quotient.at(1), "Sqrt");
  const std::vector<Ref> terms = root.empty() ? root : inputs_of(root[0], "Add");
  const std::size_t side = !terms.empty() && as_scalar(terms[0]) ? 0 : 1;
  const Ref squares = terms.size() == 2 ? averaged_over_channels(terms[1 - side]) : nullptr;
  if (squares == nullptr || !as_scalar(terms[side])) {
    return std::nullopt;
  }
  const Ref centered = quotient[0];
  const std::vector<Ref> power = inputs_of(squares, "Pow");
  if (centered->dims != value->dims ||
      (inputs_of(squares, "Mul") != std::vector{centered, centered} &&
       (power.size() != 2 || power[0] != centered || as_scalar(power[1]) != 2))) {
    return std::nullopt;
  }
  const std::vector<Ref> difference = inputs_of(centered, "Sub");
  norm.is_rms = difference.size() != 2 || averaged_over_channels(difference[1]) != difference[0];
  norm.input = norm.is_rms ? centered : difference[0];
  norm.epsilon = as_scalar(terms[side]).value();
  return norm;
}

/// The tensor whose mean over the last axis `value` is. Null if it is something else.
Ref Layers::averaged_over_channels(Ref value) const {
  const std::vector<Ref> inputs = inputs_of(value, "ReduceMean");
  return !inputs.empty() && inputs[0]->rank() == 3 &&
                 value->dims == Dims{inputs[0]->dims[0], inputs[0]->dims[1], 1}
             ? inputs[0]
             : nullptr;
}

std::optional<double> Layers::as_scalar(Ref value) const {
  return is_weight(value) && symbolic::product(value->dims) == 1
             ? std::optional(evaluator_.evaluate({value, 0}))
             : std::nullopt;
}

}  // namespace shapelane::fusion
