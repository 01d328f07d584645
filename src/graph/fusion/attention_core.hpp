#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "graph/analysis/obstacle.hpp"
#include "graph/fusion/projections.hpp"

namespace shapelane::fusion {

/// A score this low has no weight beside an ordinary score. docs/padding.md states the assumption.
constexpr double masked_score = -10000;
/// A product this large shows the scale of the scores precisely, whatever their bias is.
constexpr double large_product = 4096;

/// What every multi-head attention has: `softmax(f(queries keys)) values`, and then joined heads.
struct AttentionCore {
  HeadSizes sizes;
  Ref queries;  ///< Has the layout [batch, heads, length, head size].
  Ref keys;     ///< [batch, heads, head size, keys]
  Ref values;   ///< [batch, heads, keys, head size]
  Ref product;  ///< Of the queries and the keys.
  Ref scores;   ///< The softmax's input, which is an elementwise function of the product.
  /// The constants and the inputs that the scores are also made from.
  std::vector<Ref> other_operands;
};

/// The softmax of the attention whose result `value` is. Null if `value` is no [batch, length,
/// channels] that comes from a softmax.
Ref softmax_of_attention(const Layers& layers, Ref value);

/// `result` must have a `softmax_of_attention`. Throws `symbolic::Unsupported` if the attention has
/// another structure, or sizes that the fused operators do not take.
AttentionCore read_attention_core(const Layers& layers, Ref result);

/// Throws `symbolic::Unsupported` unless `holds`. `otherwise` continues "an attention that".
void require_that(bool holds, const std::string& otherwise);

/// Returns `read(core)` if `value` is the result of an attention, and otherwise nothing. Throws an
/// `analysis::Obstacle` that names the softmax if the attention cannot be read.
template <class Read>
auto read_if_attention(const Layers& layers, Ref value, const Read& read)
    -> std::optional<decltype(read(AttentionCore()))> {
  const Ref softmax = softmax_of_attention(layers, value);
  try {
    return softmax != nullptr ? std::optional(read(read_attention_core(layers, value)))
                              : std::nullopt;
  } catch (const symbolic::Unsupported& unsupported) {
    throw analysis::Obstacle(Verdict::unknown, softmax->node,
                             "is in an attention that " + unsupported.reason);
  }
}

/// Requires three projections of one tensor, of which the first two are rotated alike.
void require_self_attention(const Projection& queries, const Projection& keys,
                            const Projection& values);

}  // namespace shapelane::fusion
