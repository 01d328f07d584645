#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/passes/row_layout.hpp"

namespace shapelane {

/// The extents with which a packed model runs one row.
struct RowSize {
  std::int64_t tokens;
  std::int64_t slots;
};

/// The sizes that a packed model's rows are rounded up to, in ascending order. A static model has
/// one. A ragged model has each multiple of 16 tokens up to 256, and then eight sizes for each
/// doubling, so that few CUDA graphs waste less than an eighth of a row. It also has `extra_tokens`.
/// The slots follow from the tokens, in the proportion of a full row.
std::vector<RowSize> row_sizes_of(const passes::RowLayout& layout,
                                  std::span<const std::int64_t> extra_tokens = {});

}  // namespace shapelane
