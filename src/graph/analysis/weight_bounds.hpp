#pragma once

#include <map>

#include "graph/analysis/interval.hpp"
#include "graph/constants.hpp"

namespace shapelane::analysis {

/// Computes the minimum and maximum of a model's constant tensors for the range analysis, and
/// caches each range that it has read.
///
/// Reading every weight would take longer than loading the model. So a float tensor of over 16,384
/// elements is assumed to hold finite weights of moderate size, and any other tensor that large to
/// hold any value of its type.
class WeightBounds {
 public:
  explicit WeightBounds(ir::ConstantReader& reader) : reader_(reader) {}

  /// The range of a small tensor whose elements shape inference has computed (`symbolic::Known`).
  static Interval of_known(symbolic::Ref known);
  /// The range of a weight whose elements must be read from the model (`symbolic::Stored`).
  Interval of_stored(symbolic::Ref stored);
  /// The range of a weight that the graph slices. If its last two axes are equal, it may be a large
  /// attention mask, so up to 2^21 elements are read, and a larger tensor may hold any value.
  Interval of_sliced(symbolic::Ref stored);
  /// The range of one row of a weight, such as the embedding of the padding token.
  Interval of_row(symbolic::Ref stored, std::int64_t row);

 private:
  Interval read(symbolic::Ref stored, std::size_t first, std::size_t count);

  ir::ConstantReader& reader_;
  std::map<std::tuple<symbolic::Ref, std::size_t, std::size_t>, Interval> known_;
};

}  // namespace shapelane::analysis
