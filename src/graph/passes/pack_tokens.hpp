#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/analysis/token_flow.hpp"
#include "graph/passes/row_layout.hpp"

namespace shapelane::passes {

/// A graph for a packed row, and how to feed it.
struct PackedGraph {
  ir::Model model;
  RowLayout layout;
  /// From `pack_ragged`, a clause for each product or norm that is not fused, with the reason.
  std::vector<std::string> unfused{};
};

/// Rewrites a sequence model, in standard operators, to run on one row of `tokens` tokens that
/// holds several sequences end to end. Positions restart in each sequence, attention gets a
/// block-diagonal mask, and a head runs on one result for each sequence. Throws an
/// `analysis::Obstacle` if that is not possible.
PackedGraph pack_tokens(const analysis::TokenFlow& flow, ir::ConstantReader& reader,
                        std::int64_t tokens);

}  // namespace shapelane::passes
