#include "graph/fusion/attention.hpp"

namespace shapelane::fusion {

std::optional<Attention> as_attention(const Layers& layers, const analysis::TokenFlow* flow,
                                      Ref value) {
  return read_if_attention(layers, value, [&](const AttentionCore& core) {
    require_that(core.scores->dims.back() == value->dims[1], "is not self-attention");
    Attention found{core.sizes,
                    {layers, core.queries, core.sizes, false},
                    {layers, core.keys, core.sizes, true},
                    {layers, core.values, core.sizes, false},
                    read_scores(layers, flow, core)};
    require_self_attention(found.queries, found.keys, found.values);
    require_that(flow != nullptr || !found.queries.is_rotated(), "has rotary positions");
    return found;
  });
}

}  // namespace shapelane::fusion
