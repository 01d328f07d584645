#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/fusion/attention_core.hpp"

namespace shapelane::fusion {

/// One attention in a decoding step: the new token attends to a KV cache that is a graph input.
struct CachedAttention {
  HeadSizes sizes;
  std::int64_t kv_heads;
  double scale;  ///< The product of all scale factors between the linear layers and the softmax.
  Projection queries;
  /// The inputs that hold the keys and the values, each as [batch, kv_heads, keys, head size].
  Ref key_input;
  Ref value_input;
  /// What the step appends to those inputs. Unset for cross-attention, which appends nothing.
  std::optional<Projection> new_keys{};
  std::optional<Projection> new_values{};
  /// The bias on the scores, as [heads, distance from key to query]. Empty if it is all zero.
  std::vector<float> distance_bias{};
};

/// Finds the attention over a KV cache in the graph of a decoder's single-token step, and extracts
/// what the fused kernel needs. The graph's masks and positions may depend only on the cache's
/// length.
class CachedAttentionReader {
 public:
  /// `layers` describes the graph, and must outlive this. `positions` has the number of token
  /// positions to support, and a function that sets the graph's symbolic sizes for one position.
  CachedAttentionReader(const Layers& layers, StepPositions positions)
      : layers_(layers), positions_(std::move(positions)) {}

  /// Returns the attention whose output is the tensor `value`, or nothing if `value` is not the
  /// output of an attention. Throws an `analysis::Obstacle` if that attention cannot be fused.
  std::optional<CachedAttention> read(Ref value);

 private:
  /// The keys or the values, before their heads are repeated for grouped-query attention, and the
  /// factor by which the graph then scales them.
  struct CacheView {
    Ref tensor;
    double factor;
  };

  CachedAttention read_core(AttentionCore core);
  CacheView view_of(Ref operand, const HeadSizes& sizes, bool is_transposed) const;
  double score(const AttentionCore& core, std::int64_t head, std::int64_t distance,
               double product) const;
  double bias(const AttentionCore& core, std::int64_t head, std::int64_t distance) const;
  /// Each head's bias at some query-to-key distances, for the current token position.
  std::vector<float> sample_bias(const AttentionCore& core, double scale) const;
  std::vector<float> read_bias(const AttentionCore& core, double scale, bool is_cross);

  const Layers& layers_;
  StepPositions positions_;
  /// Each `distance_bias` computed so far, keyed by its `sample_bias` at the last token position.
  std::vector<std::pair<std::vector<float>, std::vector<float>>> biases_;
};

}  // namespace shapelane::fusion
