#pragma once

#include <optional>

#include "graph/fusion/scores.hpp"

namespace shapelane::fusion {

/// Multi-head self-attention, from the linear layers that it starts with to its joined heads.
struct Attention {
  HeadSizes sizes;
  Projection queries;
  Projection keys;
  Projection values;
  Scores scores;

  /// All the factors between the linear layers and the softmax.
  double scale() const { return queries.scale() * keys.scale() * scores.scale; }
};

/// Returns and throws as `read_if_attention` does. Masks, biases and rotary positions need a
/// `flow`.
std::optional<Attention> as_attention(const Layers& layers, const analysis::TokenFlow* flow,
                                      Ref value);

}  // namespace shapelane::fusion
