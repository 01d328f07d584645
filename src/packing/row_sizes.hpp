#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <shapelane/model.hpp>

#include "graph/passes/row_layout.hpp"

namespace shapelane {

/// The extents with which a packed model runs one row.
struct RowSize {
  std::int64_t tokens;
  std::int64_t slots;
};

/// The sizes that a packed model's rows are rounded up to, in ascending order. A static model has
/// one. A ragged model has each multiple of 32 tokens up to 256, then four sizes for each doubling,
/// and `extra_tokens`. Finer steps would gain little, because rows are full whenever the device is
/// the bottleneck. The slots follow from the tokens, in the proportion of a full row.
std::vector<RowSize> row_sizes_of(const passes::RowLayout& layout,
                                  std::span<const std::int64_t> extra_tokens = {});

/// The shape of a packed model's input or output, in which a ragged model leaves one size open.
Shape shape_with(const TensorInfo& info, std::int64_t open_size);

}  // namespace shapelane
