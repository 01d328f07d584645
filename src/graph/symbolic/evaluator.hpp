#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "graph/constants.hpp"
#include "graph/symbolic/program.hpp"

namespace shapelane::symbolic {

/// Interprets a `Program`, which is a graph lowered to primitive operations, for concrete input
/// sizes and one tensor element at a time. Passes use it to recognize a subgraph, such as a GELU,
/// by its results rather than by its nodes. It supports Gather on the first axis, GatherElements,
/// common elementwise functions, and operations that only move data. It throws `Unsupported` for
/// any other operation, for a weight of over 2^24 elements, and after 500 steps for one element.
class Evaluator {
 public:
  /// One element of a value, by its row-major index.
  struct Element {
    Ref value;
    std::int64_t index;
  };
  /// Supplies an element, such as an input's. If it returns nothing, the element is computed.
  using Given = std::function<std::optional<double>(Element)>;

  /// `reader` must outlive this. `sizes` has the size of each dynamic dimension, by its symbol ID.
  Evaluator(const ir::ConstantReader& reader, std::vector<std::int64_t> sizes)
      : reader_(reader), sizes_(std::move(sizes)) {}

  void set_sizes(std::vector<std::int64_t> sizes);
  std::int64_t size(const Expr& size) const;

  /// Returns the number that `element` holds. Each float32 operation is rounded to float32, so that
  /// a later cast to an integer gives the same result as the model.
  double evaluate(Element element, const Given& given = {});

  /// Returns the operand's element that `element` is copied from. Returns nothing unless the
  /// operation only moves data, as a reshape, a transpose, a slice or a concatenation does.
  std::optional<Element> moved_from(Element element);
  /// The element of an elementwise operation's `operand` that `element` is computed from.
  Element broadcast_from(Element element, std::size_t operand);

 private:
  const Shape& shape_of(Ref value);
  std::int64_t stride_after(Ref value, std::size_t axis);
  Element rearranged_from(Element element, const AxisMap& axes);
  double compute(Element element, const Given& given);
  double compute_elementwise(Element element, const Given& given);
  double look_up(Element element, const Given& given);
  double read_constant(Element element);

  const ir::ConstantReader& reader_;
  std::vector<std::int64_t> sizes_;
  std::unordered_map<Ref, Shape> shapes_;
  std::unordered_map<Ref, std::vector<double>> weights_;
  int steps_left_{};
};

/// The two forms of ONNX's Gelu.
double gelu(double x);
double gelu_tanh(double x);

}  // namespace shapelane::symbolic
