#pragma once

/// The custom operators that the float16 rewrites of a transformer emit, and that src/kernels/
/// implements for CUDA and, as a reference, for the CPU.
///
/// Below, `rows` stands for any leading axes, which an operator's outputs keep. An input with `?`
/// may be left out. Sums, norms and attention's scores are computed in float32. A value that
/// float16 cannot hold becomes NaN and not infinity, so no later operator can hide it: it makes its
/// token's whole row NaN at the next norm. Every size named K, N or C is a multiple of
/// `channel_multiple`.
namespace shapelane::fused {

constexpr const char* domain = "shapelane.fused";
constexpr int channel_multiple = 8;
constexpr int max_norm_channels = 8192;
constexpr int max_head_size = 128;

/// `activation(x weight' + bias)`.
///
/// Inputs: x float16 [rows, K]; weight float16 [N, K]; bias? float32 [N].
/// Output: float16 [rows, N], or [rows, N / 2] if gated.
/// Attributes: `activation`, an `Activation`; `gated`, 1 if output `i` is
/// `activation(column 2i) * column 2i + 1`. Both are 0 by default.
constexpr const char* linear = "Linear";
enum class Activation : unsigned char { none, gelu, gelu_tanh, relu, silu };

/// `x weight' + bias + residual`.
///
/// Inputs: x, weight and bias? as for `Linear`; residual? float16 or float32 [rows, N].
/// Output: float32 [rows, N].
constexpr const char* linear_sum = "LinearSum";

/// `Norm` of `LinearSum`.
///
/// Inputs: x, weight, bias? and residual? as for `LinearSum`; scale and shift? as for `Norm`.
/// Outputs and attributes: as for `Norm`.
constexpr const char* linear_norm = "LinearNorm";

/// A layer norm or an RMS norm over the last axis, of `x` plus up to three embeddings. An index
/// counts from the end if it is negative, and gives NaN if it is outside its table.
///
/// Inputs: scale float32 [C]; shift? float32 [C]; x? float32 [rows, C]; then, up to three times,
/// table? float32 [entries, C] and indices? int32 or int64 [rows].
/// Outputs: the result in float16 [rows, C]; a float32 [rows, C] that the attribute `wide` chooses.
/// Attributes: `epsilon`; `rms`, 1 to leave the mean in; `wide`, a `WideOutput`.
constexpr const char* norm = "Norm";
enum class WideOutput : unsigned char {
  unused,      ///< The output is scratch memory, which nothing may read.
  sum,         ///< The norm's input, which is a pre-norm model's next residual.
  normalized,  ///< The norm's result, before it is rounded to float16.
};

/// Rotates the queries and the keys in `qkv` by their positions, and copies the values. The first
/// `2 P` channels of each head are rotated, in pairs `(i, i + P)` or, if interleaved, `(2i, 2i +
/// 1)`.
///
/// Inputs: qkv as for `Attention`; cos and sin float32 [entries, P]; positions? int32 or int64
/// [rows], which by default count along the last axis of `rows`.
/// Output: float16, as `qkv`.
/// Attributes: `heads` and `kv_heads` as for `Attention`; `interleaved`.
constexpr const char* rotary = "Rotary";

/// Multi-head self-attention within each sequence:
/// `softmax(scale * q k' + distance_bias[head, key - query + L - 1]) v`, over unmasked keys.
/// A query that has no such key gives NaN. A NaN may spread to the neighbouring sequences.
///
/// Inputs: qkv float16 [rows, (heads + 2 kv_heads) D], which holds all the queries' heads, then the
/// keys', then the values', where D is a multiple of `channel_multiple`; starts? and ends? int32
/// [rows], the first token of each token's sequence and the token after its last, without which
/// the last axis of `rows` is the sequence; key_mask? int64 [rows], 0 for a masked key;
/// distance_bias? float32 [heads or 1, 2 L - 1], where no sequence is longer than L.
/// Output: float16 [rows, heads D].
/// Attributes: `heads`; `kv_heads`, which divides `heads` and is `heads` by default; `scale` > 0.
constexpr const char* attention = "Attention";

/// A KV cache is a float16 [entries, width], with one entry for each token, in pages of this many
/// entries. An attention has its keys' heads and then its values' from its attribute `column` on.
constexpr int page_entries = 64;

/// `Rotary`, which also writes each token's keys and values into the cache, although that is an
/// input.
///
/// Inputs: qkv, cos?, sin? and positions as for `Rotary`; the cache; entries int32 [rows], where a
/// token with a negative entry is not written.
/// Output and attributes: as for `Rotary`; `column`.
constexpr const char* cache_append = "CacheAppend";

/// The attention of each token over the keys from 0 to its `last_key`, which lie in its slot's
/// pages.
///
/// Inputs: queries float16 [rows, heads D or more]; the cache; pages int32 [slots, pages]; slots
/// and last_keys int32 [rows]; distance_bias? float32 [heads, L], by `last_key - key`. Output:
/// float16 [rows, heads D]. Attributes: `heads`, `kv_heads` and `scale` as for `Attention`;
/// `head_size`; `column`.
constexpr const char* cached_attention = "CachedAttention";

/// Chooses each row's token as `kernels::sample` does, or gives -1 where that would throw.
///
/// Inputs: logits float32 [rows, `vocabulary` or more]; sampling float64 [rows, 3], which holds the
/// temperature, top_k and top_p; seeds int64 [rows, 2], which holds the seed and the token's index;
/// suppressed int32 [rows, `vocabulary` / 32 rounded up], with a bit for each token.
/// Output: int32 [rows].
/// Attribute: `vocabulary`.
constexpr const char* sample = "Sample";

/// Reduces each sequence of a packed row to one vector. C may be any size.
///
/// Inputs: x float32 [1, tokens, C]; first_tokens and last_tokens int32 [slots].
/// Output: float32 [slots, C].
/// Attribute: `reduction`, a `SequenceReduction`.
constexpr const char* reduce_sequences = "ReduceSequences";
enum class SequenceReduction : unsigned char { sum, maximum, minimum };

}  // namespace shapelane::fused
