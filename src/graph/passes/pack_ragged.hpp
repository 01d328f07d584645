#pragma once

#include <cstdint>

#include "graph/passes/pack_tokens.hpp"

namespace shapelane::passes {

/// Rewrites a transformer encoder, in the float16 operators of fused_operators.hpp, to run on one
/// row of any number of tokens that holds several sequences end to end. `tokens` is the size of a
/// full row. The layout's `longest` is the model's own limit, up to 8,192, whatever `tokens` is.
///
/// The graph reads no shapes, so it can be captured as a CUDA graph. Its probes also show an
/// overflow of float16. Throws an `analysis::Obstacle` that names a node if the model has attention
/// that cannot be fused, or another node that cannot run on such a row.
PackedGraph pack_ragged(const analysis::TokenFlow& flow, ir::ConstantReader& reader,
                        std::int64_t tokens);

}  // namespace shapelane::passes
