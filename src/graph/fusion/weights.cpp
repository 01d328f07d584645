#include "graph/fusion/weights.hpp"

#include <algorithm>
#include <numeric>

#include <shapelane/error.hpp>

#include "base/text.hpp"
#include "graph/analysis/obstacle.hpp"
#include "tensor/elements.hpp"
#include "tensor/numeric.hpp"

namespace shapelane::fusion {
namespace {

Tensor in_float16(Ref weight, const Layers& layers, const ir::ConstantReader& reader) {
  const auto* const stored = weight->as<symbolic::Stored>();
  try {
    return convert(stored != nullptr ? reader.view(stored->constant) : vector_of(weight, layers),
                   DataType::float16);
  } catch (const Error& error) {
    throw analysis::Obstacle(Verdict::unknown, nullptr,
                             fmt::format("the weight {} does not convert to float16: {}",
                                         quote(layers.name_of(weight)), error.what()));
  }
}

void copy_columns(const Columns& part, const Tensor& halves, Tensor& weight) {
  // A transpose in tiles of this many rows stays within the cache.
  constexpr std::size_t tile = 32;
  const auto* const from = static_cast<const std::uint16_t*>(halves.data());
  auto* const to = static_cast<std::uint16_t*>(weight.data());
  const auto depth = static_cast<std::size_t>(weight.shape()[1]);
  const std::size_t column_stride = part.linear.is_transposed ? depth : 1;
  const std::size_t depth_stride = part.linear.is_transposed ? 1 : halves.size() / depth;
  for (std::size_t start = 0; start < depth; start += tile) {
    for (std::size_t row = part.first_row; const std::int64_t column : part.columns) {
      const auto* const source =
          from + static_cast<std::size_t>(part.linear.first + column) * column_stride;
      for (std::size_t k = start; k < std::min(start + tile, depth); ++k) {
        to[row * depth + k] = source[k * depth_stride];
      }
      row += part.row_step;
    }
  }
}

}  // namespace

Columns Columns::all_of(const Linear& linear, std::size_t first_row, std::size_t row_step) {
  std::vector<std::int64_t> columns(static_cast<std::size_t>(linear.columns));
  std::iota(columns.begin(), columns.end(), 0);
  return {linear, std::move(columns), first_row, row_step};
}

ProductWeights join_columns(std::span<const Columns> parts, const Layers& layers,
                            const ir::ConstantReader& reader) {
  std::int64_t rows = 0;
  for (const Columns& part : parts) {
    rows += std::ssize(part.columns);
  }
  const std::int64_t depth = parts.front().linear.input->dims.back().constant().value();
  ProductWeights joined{uninitialized(DataType::float16, {rows, depth}),
                        Tensor(DataType::float32, {rows})};
  for (const Columns& part : parts) {
    copy_columns(part, in_float16(part.linear.weight, layers, reader), joined.weight);
    for (std::size_t i = 0; part.linear.bias != nullptr && i < part.columns.size(); ++i) {
      joined.bias.values<float>()[part.first_row + i * part.row_step] = static_cast<float>(
          layers.evaluator().evaluate({part.linear.bias, part.linear.first + part.columns[i]}));
    }
  }
  return joined;
}

Tensor vector_of(Ref constant, const Layers& layers) {
  Tensor vector(DataType::float32, {product(constant->dims).constant().value()});
  for (std::int64_t index = 0; float& element : vector.values<float>()) {
    element = static_cast<float>(layers.evaluator().evaluate({constant, index++}));
  }
  return vector;
}

}  // namespace shapelane::fusion
