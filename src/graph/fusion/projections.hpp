#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "graph/fusion/layers.hpp"

namespace shapelane::fusion {

/// The token positions that a decoder's single-token graph must support. That graph derives its
/// position from its input shapes.
struct StepPositions {
  std::int64_t count;
  std::function<void(std::int64_t)> go_to;  ///< Sets the symbolic sizes for one position.
};

/// The dimensions of one attention, at the concrete input sizes that are used to analyse the graph.
struct HeadSizes {
  std::int64_t batch;
  std::int64_t heads;
  std::int64_t length;
  std::int64_t head_size;
  const StepPositions* steps{};  ///< Null unless the graph takes one token at a time.
};

/// The rotation of each head's first channels by one token's position. See `fused::rotary`.
struct Rotation {
  std::vector<float> cos{};  ///< One for each pair of channels. Empty if nothing is rotated.
  std::vector<float> sin{};

  bool operator==(const Rotation&) const = default;
};

/// A multiple of one element of a tensor.
struct Term {
  std::int64_t index;
  double factor;
};
using Terms = std::vector<Term>;

/// An element as a sum of multiples of the elements of `source`. Throws `symbolic::Unsupported` if
/// it is computed in some other way.
Terms terms_of(const Layers& layers, symbolic::Evaluator::Element element, Ref source);

/// Describes an attention's queries, keys or values as columns of a linear layer, times a scale,
/// with an optional rotary position embedding. The constructor finds these by following single
/// elements back through the graph, so the order of the exporter's reshapes, transposes, slices and
/// scales does not matter.
class Projection {
 public:
  /// `heads` is the tensor of queries, keys or values. It has the layout [batch, heads, length,
  /// head size] or, if `is_transposed`, has its last two axes swapped. Throws
  /// `symbolic::Unsupported` if it is not such a projection. `layers` must outlive this.
  Projection(const Layers& layers, Ref heads, const HeadSizes& sizes, bool is_transposed);

  const Linear& linear() const { return linear_; }
  /// The linear layer's column for each channel of each head.
  const std::vector<std::int64_t>& columns() const { return columns_; }
  double scale() const { return scale_; }
  bool is_rotated() const { return pairs_ > 0; }
  /// True if the rotary embedding pairs channels (2i, 2i + 1), and false for (i, i + pairs).
  bool is_interleaved() const { return is_interleaved_; }
  /// The number of token positions that `rotation_at` covers.
  std::int64_t positions() const {
    return sizes_.steps != nullptr ? sizes_.steps->count : sizes_.length;
  }
  Rotation rotation_at(std::int64_t position) const;

 private:
  void find_source();
  /// Selects a token position for evaluation, and returns its index on the length axis.
  std::int64_t go_to(std::int64_t position) const;
  Terms terms_at(std::int64_t row, std::int64_t place, std::int64_t channel) const;
  void find_columns_and_pairs();
  void check_token(std::int64_t row, std::int64_t position) const;
  /// The two channels of a head that are rotated together.
  std::pair<std::int64_t, std::int64_t> channels_of(std::int64_t pair) const;
  double factor_of(const Terms& terms, std::int64_t token, std::int64_t channel) const;

  const Layers& layers_;
  Ref heads_;
  HeadSizes sizes_;
  bool is_transposed_;
  Ref source_{};  ///< The linear layer's result.
  Linear linear_{};
  std::vector<std::int64_t> columns_;
  double scale_{};
  std::int64_t pairs_{};
  bool is_interleaved_{};
};

}  // namespace shapelane::fusion
