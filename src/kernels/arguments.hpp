// The arguments of the fused operators, as addresses and sizes. graph/fused_operators.hpp says what
// each operator computes. The CUDA kernels include this file too, so it uses no standard header.
#pragma once

#include "graph/fused_operators.hpp"

namespace shapelane::kernels {

/// The bits of a float16.
using Half = unsigned short;

/// An array of int32 or of int64. At most one of the two is set.
struct Indices {
  const int* narrow;
  const long long* wide;
};

/// `x weight' + bias + residual`, where the bias and the residual may be null.
struct Product {
  const Half* x;
  const Half* weight;
  const float* bias;
  const Half* half_residual;
  const float* float_residual;
  int rows;
  int columns;  ///< The rows of `weight`.
  int depth;    ///< The columns of `x` and of `weight`.
};

/// The arguments of `Linear`.
struct LinearArguments {
  Product product;
  fused::Activation activation;
  bool is_gated;
  Half* output;
};

/// The arguments of `LinearSum`.
struct LinearSumArguments {
  Product product;
  float* output;
};

/// The weights, attributes and outputs that `Norm` and `LinearNorm` have in common.
struct Normalization {
  const float* scale;
  const float* shift;
  float epsilon;
  bool is_rms;
  fused::WideOutput wide;
  Half* output;
  float* wide_output;
};

/// The arguments of `LinearNorm`.
struct LinearNormArguments {
  Product product;
  Normalization norm;
};

/// The arguments of `Norm`. `x` may be the same memory as `norm.wide_output`.
struct NormArguments {
  /// A table and the entry that each row takes from it. The table is null if there is none.
  struct Embedding {
    const float* table;
    Indices indices;
    int entries;
  };
  static constexpr int max_embeddings = 3;

  const float* x;
  Embedding embeddings[max_embeddings];
  Normalization norm;
  int rows;
  int channels;
};

/// The queries, the keys and the values, which each row holds one after the other.
struct Heads {
  const Half* qkv;
  int rows;
  int length;  ///< The size of the last axis of the rows.
  int query_heads;
  int kv_heads;
  int head_size;
};

/// One attention's part of a KV cache.
struct CacheColumns {
  Half* first;  ///< The first key of the first entry.
  int stride;   ///< The distance between two entries.
};

/// The arguments of `Rotary` and of `CacheAppend`.
struct RotaryArguments {
  Heads heads;
  const float* cos;
  const float* sin;
  Indices positions;
  int entries;  ///< The rows of `cos` and of `sin`.
  int pairs;    ///< Their columns.
  bool is_interleaved;
  Half* output;
  CacheColumns cache{};
  const int* cache_entries{};  ///< Null for `Rotary`.
};

/// The arguments of `Attention`.
struct AttentionArguments {
  Heads heads;
  const int* starts;
  const int* ends;
  const long long* key_mask;
  const float* distance_bias;
  int bias_stride;   ///< The distance between two heads' biases, which is 0 if they share one.
  int max_distance;  ///< The index of the bias for a distance of 0.
  float scale;
  Half* output;
};

/// The arguments of `CachedAttention`.
struct CachedAttentionArguments {
  Heads heads;       ///< Its `qkv` holds only the queries, and its `length` is not used.
  int query_stride;  ///< The distance between two rows of the queries.
  CacheColumns cache;
  const int* pages;
  int pages_per_slot;
  const int* slots;
  const int* last_keys;
  const float* distance_bias;
  int bias_stride;
  float scale;
  Half* output;
};

/// The arguments of `Sample`.
struct SampleArguments {
  const float* logits;
  int stride;  ///< The distance between two rows of the logits.
  const double* sampling;
  const long long* seeds;
  const int* suppressed;
  int rows;
  int vocabulary;
  int* output;
};

/// The arguments of `ReduceSequences`.
struct ReduceArguments {
  const float* x;
  const int* first_tokens;
  const int* last_tokens;
  int slots;
  int channels;
  fused::SequenceReduction reduction;
  float* output;
};

}  // namespace shapelane::kernels
