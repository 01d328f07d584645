#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "graph/constants.hpp"
#include "graph/symbolic/program.hpp"

namespace shapelane::symbolic {

/// Computes single elements of a program's values, for one choice of the inputs' sizes. A pass can
/// so learn what a part of a graph computes, however the exporter spelled it. Only moves, lookups
/// and elementwise functions are covered, and anything else throws `Unsupported`.
class Evaluator {
 public:
  /// One element of a value, by its row-major index.
  struct Element {
    Ref value;
    std::int64_t index;
  };
  /// Supplies the elements that are not to be computed, such as those of an input.
  using Given = std::function<std::optional<double>(Element)>;

  /// `reader` must outlive this. `sizes` has the size of each symbol.
  Evaluator(const ir::ConstantReader& reader, std::vector<std::int64_t> sizes)
      : reader_(reader), sizes_(std::move(sizes)) {}

  void set_sizes(std::vector<std::int64_t> sizes);
  std::int64_t size(const Expr& size) const;

  /// Each float32 step is rounded to float32, so a cast to an integer gives what the model gives.
  double evaluate(Element element, const Given& given = {});

  /// The operand's element that `element` is a copy of. Nothing if its operation is not a move.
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
