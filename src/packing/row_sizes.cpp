#include "packing/row_sizes.hpp"

#include <algorithm>
#include <bit>
#include <set>

namespace shapelane {

std::vector<RowSize> row_sizes_of(const passes::RowLayout& layout,
                                  std::span<const std::int64_t> extra_tokens) {
  constexpr std::uint64_t min_step = 32;
  constexpr std::uint64_t sizes_per_doubling = 4;
  std::set<std::int64_t> all = {layout.tokens};
  if (layout.is_ragged) {
    all.insert(extra_tokens.begin(), extra_tokens.end());
    for (std::uint64_t tokens = min_step; tokens < static_cast<std::uint64_t>(layout.tokens);
         tokens += std::max(min_step, std::bit_floor(tokens) / sizes_per_doubling)) {
      all.insert(static_cast<std::int64_t>(tokens));
    }
  }
  std::vector<RowSize> sizes;
  sizes.reserve(all.size());
  for (const std::int64_t tokens : all) {
    sizes.push_back({tokens, (tokens * layout.slots + layout.tokens - 1) / layout.tokens});
  }
  return sizes;
}

Shape shape_with(const TensorInfo& info, std::int64_t open_size) {
  Shape shape(info.shape.value().size());
  std::ranges::transform(*info.shape, shape.begin(),
                         [&](const Dimension& axis) { return axis.size.value_or(open_size); });
  return shape;
}

}  // namespace shapelane
