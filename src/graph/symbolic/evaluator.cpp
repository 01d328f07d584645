#include "graph/symbolic/evaluator.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/limits.hpp"
#include "graph/attributes.hpp"
#include "graph/symbolic/builder.hpp"
#include "tensor/elements.hpp"

namespace shapelane::symbolic {
namespace {

/// This bounds the depth of the recursion, and the work on values that are read many times.
constexpr int max_steps_per_element = 500;
constexpr std::size_t max_weight_elements = std::size_t{1} << 24U;

[[noreturn]] void cannot_evaluate(Ref value) {
  throw Unsupported{value->node != nullptr ? "depends on " + ir::describe(*value->node)
                                           : "depends on an input or on a large weight"};
}

/// The functions that the program only knows by their class.
double apply_by_operator(Ref value, double x) {
  const ir::Node& node = *value->node;
  if (node.op == "Cos" || node.op == "Sin") {
    return node.op == "Cos" ? std::cos(x) : std::sin(x);
  }
  if (node.op != "Gelu") {
    cannot_evaluate(value);
  }
  const ir::Attribute* const form = ir::find_attribute(node.attributes, "approximate");
  return form != nullptr && ir::as_text(*form) == "tanh" ? gelu_tanh(x) : gelu(x);
}

double apply_to_numbers(Ref value, double a, double b) {
  const Elementwise& step = *value->as<Elementwise>();
  if (const std::optional<double> result = apply_arithmetic(step, a, b)) {
    return *result;
  }
  switch (step.function) {
    case Function::minimum:
      return std::min(a, b);
    case Function::maximum:
      return std::max(a, b);
    case Function::equal:
      return a == b ? 1 : 0;
    case Function::less:
      return a < b ? 1 : 0;
    case Function::absolute:
      return std::abs(a);
    default:
      return apply_by_operator(value, a);
  }
}

double rounded_to(DataType type, double x) {
  return type == DataType::boolean   ? (x != 0 ? 1 : 0)
         : is_integer(type)          ? std::trunc(x)
         : type == DataType::float32 ? static_cast<float>(x)
                                     : x;
}

}  // namespace

double gelu(double x) { return x / 2 * (1 + std::erf(x / std::numbers::sqrt2)); }

double gelu_tanh(double x) {
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

void Evaluator::set_sizes(std::vector<std::int64_t> sizes) {
  if (sizes != sizes_) {
    sizes_ = std::move(sizes);
    shapes_.clear();
  }
}

std::int64_t Evaluator::size(const Expr& size) const {
  const std::optional<std::int64_t> number =
      size.constant() ? size.constant() : size.evaluate(sizes_);
  if (!number) {
    throw Unsupported{"has sizes that the analysis cannot follow"};
  }
  return *number;
}

double Evaluator::evaluate(Element element, const Given& given) {
  steps_left_ = max_steps_per_element;
  return compute(element, given);
}

std::optional<Evaluator::Element> Evaluator::moved_from(Element element) {
  const auto [value, index] = element;
  if (value->as<Reshape>() != nullptr) {
    return Element{value->operands[0], index};
  }
  if (const Rearrange* const move = value->as<Rearrange>()) {
    return rearranged_from(element, move->axes);
  }
  const Slice* const slice = value->as<Slice>();
  if (slice == nullptr && value->as<Concat>() == nullptr) {
    return std::nullopt;
  }
  const std::size_t axis = slice != nullptr ? slice->axis : value->as<Concat>()->axis;
  const std::int64_t inner = stride_after(value, axis);
  const std::int64_t outer = index / inner / shape_of(value)[axis];
  std::int64_t position = index / inner % shape_of(value)[axis];
  position = slice != nullptr ? size(slice->start) + position * slice->step : position;
  for (const Ref part : value->operands) {
    const std::int64_t count = shape_of(part)[axis];
    if (position >= 0 && position < count) {
      return Element{part, (outer * count + position) * inner + index % inner};
    }
    position -= count;
  }
  cannot_evaluate(value);
}

Evaluator::Element Evaluator::broadcast_from(Element element, std::size_t operand) {
  const Ref source = element.value->operands[operand];
  const Shape& from = shape_of(source);
  auto size = shape_of(element.value).rbegin();
  Element found{source, 0};
  std::int64_t stride = 1;
  for (auto own = from.rbegin(); own != from.rend(); stride *= *own++, element.index /= *size++) {
    found.index += *own == 1 ? 0 : element.index % *size * stride;
  }
  return found;
}

const Shape& Evaluator::shape_of(Ref value) {
  if (const auto known = shapes_.find(value); known != shapes_.end()) {
    return known->second;
  }
  Shape shape;
  double elements = 1;
  for (const Expr& each : value->dims) {
    elements *= static_cast<double>(std::max<std::int64_t>(shape.emplace_back(size(each)), 0));
  }
  if (elements < 1 || elements > 0x1p62) {
    cannot_evaluate(value);
  }
  return shapes_[value] = std::move(shape);
}

std::int64_t Evaluator::stride_after(Ref value, std::size_t axis) {
  const auto inner = std::span(shape_of(value)).subspan(axis + 1);
  return std::accumulate(inner.begin(), inner.end(), std::int64_t{1}, std::multiplies());
}

Evaluator::Element Evaluator::rearranged_from(Element element, const AxisMap& axes) {
  const Shape& shape = shape_of(element.value);
  std::array<std::int64_t, limits::rank> positions{};
  for (std::size_t axis = shape.size(); axis-- > 0; element.index /= shape[axis]) {
    positions.at(axis) = element.index % shape[axis];
  }
  Element found{element.value->operands[0], 0};
  for (std::size_t axis = 0; const std::int64_t size : shape_of(found.value)) {
    found.index = found.index * size + (size == 1 ? 0 : positions.at(axes[axis]));
    ++axis;
  }
  return found;
}

double Evaluator::compute(Element element, const Given& given) {
  const auto [value, index] = element;
  if (--steps_left_ < 0) {
    cannot_evaluate(value);
  }
  if (const std::optional<double> number = given ? given(element) : std::nullopt) {
    return *number;
  }
  if (value->operands.empty()) {
    return read_constant(element);
  }
  if (value->as<Elementwise>() != nullptr) {
    return compute_elementwise(element, given);
  }
  if (const std::optional<Element> source = moved_from(element)) {
    return compute(*source, given);
  }
  return look_up(element, given);
}

/// Covers a Gather along the first axis, and a GatherElements.
double Evaluator::look_up(Element element, const Given& given) {
  const auto [value, index] = element;
  const Combine* const combine = value->as<Combine>();
  const bool by_element = combine != nullptr && value->node->op == "GatherElements";
  if (!by_element && (combine == nullptr || combine->result != Combine::Result::lookup)) {
    cannot_evaluate(value);
  }
  const Ref table = value->operands[0];
  const AxisMap& axes = combine->axes[0];
  const auto axis = static_cast<std::size_t>(std::ranges::find(axes, no_axis) - axes.begin());
  const std::int64_t inner = stride_after(table, axis);
  const std::int64_t rows = shape_of(table)[axis];
  const double row = compute({value->operands[1], by_element ? index : index / inner}, given);
  if (!(row >= -static_cast<double>(rows) && row < static_cast<double>(rows))) {
    cannot_evaluate(value);
  }
  const std::int64_t outer = by_element ? index / inner / shape_of(value)[axis] : 0;
  const std::int64_t place = outer * rows + (static_cast<std::int64_t>(row) + rows) % rows;
  return compute({table, place * inner + index % inner}, given);
}

double Evaluator::compute_elementwise(Element element, const Given& given) {
  const Ref value = element.value;
  const auto operand = [&](std::size_t i) { return compute(broadcast_from(element, i), given); };
  const double first = operand(0);
  if (value->as<Elementwise>()->function == Function::select) {
    return operand(first != 0 ? 1 : 2);
  }
  const double second = value->operands.size() > 1 ? operand(1) : 0;
  return rounded_to(value->type, apply_to_numbers(value, first, second));
}

double Evaluator::read_constant(Element element) {
  const auto [value, index] = element;
  if (const Known* const known = value->as<Known>()) {
    const Scalar& scalar = known->elements.at(static_cast<std::size_t>(index));
    const Expr* const whole = std::get_if<Expr>(&scalar);
    return whole == nullptr    ? std::get<double>(scalar)
           : whole->constant() ? whole->lower()
                               : static_cast<double>(size(*whole));
  }
  if (const Ramp* const ramp = value->as<Ramp>()) {
    const Shape& shape = shape_of(value);
    std::int64_t sum = size(ramp->start);
    for (std::size_t axis = shape.size(); axis-- > 0; element.index /= shape[axis]) {
      sum += element.index % shape[axis] * size(ramp->steps[axis]);
    }
    return static_cast<double>(sum);
  }
  std::vector<double>& elements = weights_[value];
  if (const Stored* const stored = value->as<Stored>();
      elements.empty() && stored != nullptr &&
      element_count(shape_of(value)) <= max_weight_elements) {
    elements = reader_.numbers(stored->constant, 0, element_count(shape_of(value)));
  }
  if (elements.empty()) {
    cannot_evaluate(value);
  }
  return elements.at(static_cast<std::size_t>(index));
}

}  // namespace shapelane::symbolic
