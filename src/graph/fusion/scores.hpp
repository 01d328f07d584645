#pragma once

#include <optional>
#include <vector>

#include "graph/analysis/token_flow.hpp"
#include "graph/fusion/attention_core.hpp"

namespace shapelane::fusion {

/// What the input of an attention's softmax is, in terms of the product of queries and keys.
struct Scores {
  double scale;
  /// The input that masks keys, if there is one.
  std::optional<analysis::Conditions::Mask> key_mask{};
  /// [heads, 2 length - 1], by the key's position minus the query's. Empty if it is all zero.
  std::vector<float> distance_bias{};
};

/// Works that out by evaluating the graph for each distance and each value of the mask. Only `flow`
/// can show that the scores depend on nothing else, so without it they may have no mask and no
/// bias. Throws `symbolic::Unsupported`.
Scores read_scores(const Layers& layers, const analysis::TokenFlow* flow,
                   const AttentionCore& core);

}  // namespace shapelane::fusion
