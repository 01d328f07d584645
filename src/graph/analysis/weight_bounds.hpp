#pragma once

#include <map>

#include "graph/analysis/interval.hpp"
#include "graph/constants.hpp"

namespace shapelane::analysis {

/// Computes and caches the minimum and maximum of a model's constant tensors. The interval analysis
/// that proves padding safe uses these ranges.
///
/// Reading every weight would take longer than loading the model, so a tensor of over 16,384
/// elements is normally not read. A float tensor that large is assumed to hold finite weights of
/// moderate size. A tensor of another type may hold any value of that type.
class WeightBounds {
 public:
  explicit WeightBounds(ir::ConstantReader& reader) : reader_(reader) {}

  /// The range of a small tensor whose elements shape inference has computed (`symbolic::Known`).
  static Interval of_known(symbolic::Ref known);
  /// The range of a weight whose elements must be read from the model (`symbolic::Stored`).
  Interval of_stored(symbolic::Ref stored);
  /// Like `of_stored`, for a weight that the graph slices. A weight whose last two axes have equal
  /// sizes may be an attention mask. Such a weight is read if it has at most 2^21 elements, and may
  /// otherwise hold any value.
  Interval of_sliced(symbolic::Ref stored);
  /// The range of one row of a weight, such as the embedding of the padding token.
  Interval of_row(symbolic::Ref stored, std::int64_t row);

 private:
  Interval read(symbolic::Ref stored, std::size_t first, std::size_t count);

  ir::ConstantReader& reader_;
  std::map<std::tuple<symbolic::Ref, std::size_t, std::size_t>, Interval> known_;
};

}  // namespace shapelane::analysis
