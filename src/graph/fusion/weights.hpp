#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/fusion/layers.hpp"

namespace shapelane::fusion {

/// Some columns of a linear layer, and where they go in a fused operator's weight.
struct Columns {
  /// All of the layer's columns, to go to every `row_step`th row from `first_row` on.
  static Columns all_of(const Linear& linear, std::size_t first_row = 0, std::size_t row_step = 1);

  const Linear& linear;
  std::vector<std::int64_t> columns;
  std::size_t first_row;
  std::size_t row_step;
};

/// The weight and the bias of a fused product.
struct ProductWeights {
  Tensor weight;  ///< float16 [N, K]
  Tensor bias;    ///< float32 [N]
};

/// Throws an `analysis::Obstacle` if a weight cannot be read, or is too large for float16.
ProductWeights join_columns(std::span<const Columns> parts, const Layers& layers,
                            const ir::ConstantReader& reader);

/// The elements of a constant, as a float32 vector.
Tensor vector_of(Ref constant, const Layers& layers);

}  // namespace shapelane::fusion
