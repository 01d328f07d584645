#pragma once

#include <optional>
#include <vector>

#include "graph/constants.hpp"
#include "graph/symbolic/program.hpp"

namespace shapelane::symbolic {

/// Appends primitive operations to a `Program` (the graph in the form that symbolic shape inference
/// uses), infers their shapes, and constant-folds small tensors. Each ONNX operator's rule in
/// graph/rules calls these methods to lower its node. A `Ref` is a tensor in that program, and an
/// `Expr` is an integer formula in the inputs' dynamic dimensions. Throws `Unsupported`, or
/// `std::out_of_range` for a node that is not valid.
class Builder {
 public:
  /// The operations are attributed to `node`, which is null for inputs and initializers.
  Builder(Program& program, ir::ConstantReader& reader, const ir::Node* node)
      : program_(program), reader_(reader), node_(node) {}

  /// Records that the model fails unless `value` is at least zero.
  void require(const Expr& value);
  /// Restricts the program to input sizes for which `value` is at least zero. Returns false and
  /// does nothing if `value` is always negative. If `is_exact()`, it also does so when `value`
  /// might be negative.
  bool assume(const Expr& value);
  /// Records that the model fails unless the sizes are equal, and returns the simpler one.
  Expr require_equal(const Expr& a, const Expr& b);
  Dims broadcast_dims(const Dims& a, const Dims& b);
  /// True if the shapes must hold for every input that the model accepts. No constraints on the
  /// sizes are then recorded.
  bool is_exact() const { return program_.exact; }

  Ref append(DataType type, Dims dims, Operation operation, std::vector<Ref> operands = {});
  Ref constant(const ir::Constant& constant);
  Ref scalar(DataType type, Scalar value);
  Ref number(DataType type, double value) { return scalar(type, to_scalar(value)); }
  /// A 1-D int64 tensor of these values.
  Ref list(const std::vector<Expr>& values);
  /// A tensor like the result of `Range`, whose elements have a constant step along each axis.
  Ref ramp(DataType type, Dims dims, Ramp ramp);

  /// An elementwise operation with broadcasting. `curve` is the function that
  /// `Function::increasing` applies. `add` and `multiply` return `a` if `b` is null.
  Ref apply(Function function, std::vector<Ref> operands, double (*curve)(double) = nullptr);
  Ref apply(Function function, Ref x, double y) { return apply(function, {x, number(x->type, y)}); }
  Ref add(Ref a, Ref b) { return b == nullptr ? a : apply(Function::add, {a, b}); }
  Ref multiply(Ref a, Ref b) { return b == nullptr ? a : apply(Function::multiply, {a, b}); }
  Ref logical_not(Ref x) { return apply(Function::equal, x, 0); }
  Ref cast(Ref x, DataType type);

  /// Transposes, broadcasts, or adds or removes axes of size 1. Axis `i` of `x` becomes axis
  /// `axes[i]` of the result, whose shape is `dims`.
  Ref rearrange(Ref x, AxisMap axes, Dims dims);
  Ref transpose(Ref x, const Axes& order);
  Ref broadcast(Ref x, const Dims& dims);
  Ref unsqueeze(Ref x, const Axes& axes);
  Ref squeeze(Ref x, const Axes& axes);
  Ref reshape(Ref x, Dims dims);
  Ref slice(Ref x, Slice slice, const Expr& count);
  Ref slice(Ref x, std::size_t axis, const Expr& start, const Expr& count);
  Ref concat(std::vector<Ref> parts, std::size_t axis);

  /// The reduced axes stay, with size 1.
  Ref reduce(Reduction kind, Ref x, const Axes& axes);
  Ref matmul(Ref a, Ref b);
  /// Stands for any other operation that keeps the shape of `x` and mixes its elements along
  /// `axes`. `result` says what is known about the values. `action` describes the operation in
  /// messages, after the words "the node".
  Ref combine(Ref x, const Axes& axes, Combine::Result result, std::string_view action);

  static Scalar to_scalar(double value);

 private:
  void constrain(const Expr& value, bool is_equality);
  Ref elementwise(Elementwise operation, DataType type, std::vector<Ref> operands);

  Program& program_;
  ir::ConstantReader& reader_;
  const ir::Node* node_;
};

/// `first`, `first + 1` and so on, up to but not including `end`.
Axes axes_from(std::size_t first, std::size_t end);

/// The sizes as numbers, if they are constant and hold at most `Known::max_elements` elements.
std::optional<Shape> small_shape(const Dims& dims);

/// The elements of a constant-folded tensor, after `Builder::rearrange` by `axes` to `shape`.
std::vector<Scalar> rearranged_elements(Ref known, const AxisMap& axes, const Shape& shape);

/// Applies a sum, difference, product, quotient, power, cast or increasing function to real
/// numbers. Returns nothing for any other operation.
std::optional<double> apply_arithmetic(const Elementwise& operation, double a, double b);

/// The start and the steps of a tensor whose elements have a constant step along each axis.
std::optional<Ramp> as_ramp(Ref value);

}  // namespace shapelane::symbolic
