// Elementwise primitives, which are evaluated where their operands are known tensors or ramps.

#include <algorithm>
#include <cmath>

#include "graph/symbolic/builder.hpp"
#include "tensor/elements.hpp"

namespace shapelane::symbolic {
namespace {

/// Whether the type holds any size without rounding or wrapping around.
bool holds_sizes(DataType type) {
  return type == DataType::int32 || type == DataType::int64 || type == DataType::float32 ||
         type == DataType::float64;
}

/// 1 if `holds` is known, 0 if `fails` is known, and otherwise nothing.
std::optional<Expr> truth(bool holds, bool fails) {
  return holds || fails ? std::optional<Expr>(holds ? 1 : 0) : std::nullopt;
}

std::optional<Expr> is_equal(const Expr& a, const Expr& b) {
  return truth(
      a == b, a != b && ((a.constant() && b.constant()) || at_most(a + 1, b) || at_most(b + 1, a)));
}

std::optional<Expr> evaluate_whole(Builder& builder, Function function, DataType type,
                                   const Expr& a, const Expr& b) {
  // Integer division rounds toward zero, which is down only for a positive quotient.
  const bool divides = function == Function::divide || function == Function::remainder;
  const bool divides_down = divides && b.lower() >= 1 && is_integer(type) &&
                            (a.lower() >= 0 || (a.upper() > 0 && builder.assume(a)));
  switch (function) {
    case Function::add:
      return a + b;
    case Function::subtract:
      return a - b;
    case Function::multiply:
      return a * b;
    case Function::divide:
      if (b.lower() >= 1 && a.upper() <= 0 && is_integer(type)) {
        return 0 - floor_divide(0 - a, b);
      }
      return divides_down ? floor_divide(a, b) : b.lower() >= 1 ? exact_divide(a, b) : std::nullopt;
    case Function::remainder:
      return divides_down ? std::optional(a - floor_divide(a, b) * b) : std::nullopt;
    case Function::minimum:
      return minimum(a, b);
    case Function::maximum:
      return maximum(a, b);
    case Function::absolute:
      return maximum(a, 0 - a);
    case Function::equal:
      return is_equal(a, b);
    case Function::less:
      return truth(at_most(a + 1, b), at_most(b, a));
    case Function::cast:
      return type == DataType::boolean ? truth(is_equal(a, 0) == Expr(0), a == 0) : a;
    default:
      return std::nullopt;
  }
}

std::optional<double> evaluate_real(const Elementwise& operation, DataType type, double a,
                                    double b) {
  if (!is_float(type)) {
    const bool truncates =
        operation.function == Function::cast && holds_sizes(type) && std::abs(a) < 0x1p31;
    return truncates ? std::optional(std::trunc(a)) : std::nullopt;
  }
  return apply_arithmetic(operation, a, b);
}

std::optional<double> to_real(const Scalar& scalar) {
  const Expr* const whole = std::get_if<Expr>(&scalar);
  return whole == nullptr    ? std::get<double>(scalar)
         : whole->constant() ? std::optional(whole->lower())
                             : std::nullopt;
}

std::optional<Scalar> evaluate(Builder& builder, const Elementwise& operation, DataType type,
                               const std::vector<Scalar>& operands) {
  const Expr* const a = std::get_if<Expr>(&operands.front());
  const Expr* const b = std::get_if<Expr>(&operands.back());
  if (operation.function == Function::select) {
    return a != nullptr && a->constant() ? std::optional(operands.at(*a == 0 ? 2 : 1))
                                         : std::nullopt;
  }
  const std::optional<double> x = to_real(operands.front());
  const std::optional<double> y = to_real(operands.back());
  if (const auto real = x && y && (is_float(type) || a == nullptr)
                            ? evaluate_real(operation, type, *x, *y)
                            : std::nullopt) {
    return Builder::to_scalar(type == DataType::float32 ? static_cast<float>(*real) : *real);
  }
  const auto whole = a != nullptr && b != nullptr
                         ? evaluate_whole(builder, operation.function, type, *a, *b)
                         : std::nullopt;
  const bool wraps = whole && type == DataType::int32 && whole->constant() &&
                     std::abs(whole->lower()) > Expr::largest_size;
  return whole && !wraps ? std::optional<Scalar>(*whole) : std::nullopt;
}

std::optional<Known> evaluate_known(Builder& builder, const Elementwise& operation, DataType type,
                                    const Dims& dims, const std::vector<Ref>& operands) {
  if (!std::ranges::all_of(operands, [](Ref each) { return each->as<Known>() != nullptr; }) ||
      !small_shape(dims) || !(holds_sizes(type) || type == DataType::boolean)) {
    return std::nullopt;
  }
  const Shape shape = small_shape(dims).value();
  std::vector<std::vector<Scalar>> arguments(element_count(shape));
  for (const Ref operand : operands) {
    const AxisMap axes = axes_from(dims.size() - operand->rank(), dims.size());
    for (std::size_t i = 0; Scalar & element : rearranged_elements(operand, axes, shape)) {
      arguments[i++].push_back(std::move(element));
    }
  }
  Known result;
  for (const std::vector<Scalar>& each : arguments) {
    std::optional<Scalar> element = evaluate(builder, operation, type, each);
    if (!element) {
      return std::nullopt;
    }
    result.elements.push_back(std::move(*element));
  }
  return result;
}

bool is_uniform(const Ramp& ramp) {
  return std::ranges::all_of(ramp.steps, [](const Expr& step) { return step == 0; });
}

/// The sum, difference or product of two operands, if it is a ramp with this many axes.
std::optional<Ramp> evaluate_ramps(Function function, std::size_t rank, Ref left, Ref right) {
  if ((function != Function::add && function != Function::subtract &&
       function != Function::multiply) ||
      (left->as<Ramp>() == nullptr && right->as<Ramp>() == nullptr)) {
    return std::nullopt;
  }
  std::optional<Ramp> a = as_ramp(left);
  std::optional<Ramp> b = as_ramp(right);
  if (!a || !b || (function == Function::multiply && !is_uniform(*a) && !is_uniform(*b))) {
    return std::nullopt;
  }
  a->steps.insert(a->steps.begin(), rank - a->steps.size(), 0);
  b->steps.insert(b->steps.begin(), rank - b->steps.size(), 0);
  const Expr scale_a = function == Function::multiply ? b->start : 1;
  const Expr scale_b = function == Function::multiply ? a->start
                       : function == Function::add    ? 1
                                                      : -1;
  Ramp result{function == Function::multiply ? a->start * b->start : a->start + b->start * scale_b,
              {}};
  for (std::size_t axis = 0; axis < rank; ++axis) {
    result.steps.push_back(a->steps[axis] * scale_a + b->steps[axis] * scale_b);
  }
  return result;
}

}  // namespace

std::optional<double> apply_arithmetic(const Elementwise& operation, double a, double b) {
  switch (operation.function) {
    case Function::add:
      return a + b;
    case Function::subtract:
      return a - b;
    case Function::multiply:
      return a * b;
    case Function::divide:
      return a / b;
    case Function::power:
      return std::pow(a, b);
    case Function::increasing:
      return operation.curve(a);
    case Function::cast:
      return a;
    default:
      return std::nullopt;
  }
}

Ref Builder::elementwise(Elementwise operation, DataType type, std::vector<Ref> operands) {
  Dims dims = operands.at(0)->dims;
  for (const Ref operand : std::span(operands).subspan(1)) {
    dims = broadcast_dims(dims, operand->dims);
  }
  try {
    if (std::optional<Known> known = evaluate_known(*this, operation, type, dims, operands)) {
      return append(type, std::move(dims), std::move(*known));
    }
    if (std::optional<Ramp> sum =
            holds_sizes(type) && !is_exact()
                ? evaluate_ramps(operation.function, dims.size(), operands.front(), operands.back())
                : std::nullopt) {
      return ramp(type, std::move(dims), std::move(*sum));
    }
  } catch (const Unsupported&) {
    // The numbers are too large to follow, so they are treated like any tensor's.
  }
  return append(type, std::move(dims), operation, std::move(operands));
}

Ref Builder::apply(Function function, std::vector<Ref> operands, double (*curve)(double)) {
  const bool compares = function == Function::equal || function == Function::less;
  const DataType type = operands.at(function == Function::select ? 1 : 0)->type;
  // Causal and local masks compare two positions, and only their difference shows the outcome.
  if (compares && holds_sizes(type) && operands[0]->as<Ramp>() != nullptr &&
      operands.at(1)->as<Ramp>() != nullptr) {
    operands = {apply(Function::subtract, operands), number(type, 0)};
  }
  return elementwise({function, curve},
                     compares || function == Function::is_nan ? DataType::boolean : type,
                     std::move(operands));
}

Ref Builder::cast(Ref x, DataType type) {
  if (x->type == type) {
    return x;
  }
  if (x->as<Ramp>() != nullptr && holds_sizes(type)) {
    return append(type, x->dims, x->operation);
  }
  // Exporters write Python's `int(size / n)` as a division of floats.
  if (const auto* const source = x->as<Elementwise>(); source != nullptr &&
                                                       source->function == Function::divide &&
                                                       is_integer(type) && holds_sizes(type)) {
    if (auto known = evaluate_known(*this, *source, type, x->dims, x->operands)) {
      return append(type, x->dims, std::move(*known));
    }
  }
  return elementwise({Function::cast}, type, {x});
}

}  // namespace shapelane::symbolic
