// Attention over ragged sequences, with an online softmax, so that no score reaches memory.
#pragma once

#include "kernels/cuda/device/instructions.cuh"
#include "kernels/cuda/tiles.hpp"

namespace shapelane::kernels {

/// The tokens that one token may attend to.
struct Span {
  int start;
  int end;
};

__device__ inline Span span_of(const AttentionArguments& arguments, int token) {
  token = min(token, arguments.heads.rows - 1);
  if (arguments.starts != nullptr) {
    return {arguments.starts[token], arguments.ends[token]};
  }
  const int start = token - token % arguments.heads.length;
  return {start, start + arguments.heads.length};
}

/// One warp's attention for 16 queries of one head. A lane has two of the queries, an upper and a
/// lower, in the layout of `multiply_16x8`.
template <int head_size>
struct WarpAttention {
  static constexpr int step = 32;  ///< The keys that are taken at a time.
  static constexpr int stride = AttentionTile::stride(head_size);
  static constexpr int slices = AttentionTile::padded(head_size) / 16;

  __device__ void load_queries(const Half* tile) {
#pragma unroll
    for (int i = 0; i < slices; ++i) {
      load_matrices(queries[i], tile + lane_index() % 16 * stride + i * 16 + lane_index() / 16 * 8);
    }
  }

  /// Calls `visit(lower, key, score)`, where `key` counts from the lane's first.
  template <class Visit>
  __device__ void for_each_score(const Visit& visit) {
#pragma unroll
    for (int i = 0; i < step / 2; ++i) {
      visit(i % 4 / 2, i / 4 * 8 + i % 2, scores[i / 4][i % 4]);
    }
  }

  __device__ void score(const Half* keys) {
    const int lane = lane_index();
    for_each_score([](int, int, float& score) { score = 0; });
#pragma unroll
    for (int i = 0; i < slices; ++i) {
#pragma unroll
      for (int j = 0; j < step / 16; ++j) {
        unsigned k[4];
        load_matrices(
            k, keys + (j * 16 + lane / 16 * 8 + lane % 8) * stride + i * 16 + lane / 8 % 2 * 8);
        multiply_16x8(scores[2 * j], queries[i], k[0], k[1]);
        multiply_16x8(scores[2 * j + 1], queries[i], k[2], k[3]);
      }
    }
  }

  /// Turns the scores into weights. `unit` makes a score a base-2 exponent. The weights are
  /// relative to an earlier maximum until one would pass 256, so most steps rescale nothing.
  __device__ void weigh(float unit) {
    float top[2] = {};
    for_each_score([&](int lower, int key, float& score) {
      top[lower] = key == 0 ? score : fmaxf(top[lower], score);
    });
    if (__any_sync(whole_warp,
                   (top[0] * unit > reference[0] + 8) | (top[1] * unit > reference[1] + 8))) {
#pragma unroll
      for (int lower = 0; lower < 2; ++lower) {
        top[lower] = fmaxf(top[lower], __shfl_xor_sync(whole_warp, top[lower], 1));
        top[lower] = fmaxf(top[lower], __shfl_xor_sync(whole_warp, top[lower], 2));
        rescale(lower, fmaxf(top[lower] * unit, reference[lower]));
      }
    }
    for_each_score(
        [&](int lower, int, float& score) { score = fast_exp2(score * unit - reference[lower]); });
  }

  __device__ void rescale(int lower, float new_reference) {
    const float fade = fast_exp2(reference[lower] - new_reference);
    reference[lower] = new_reference;
    totals[2 * lower] *= fade;
#pragma unroll
    for (auto& sums : mixed) {
      sums[2 * lower] *= fade;
      sums[2 * lower + 1] *= fade;
    }
  }

  __device__ void mix(const Half* values) {
    constexpr unsigned two_ones = 0x3c003c00;
    const int lane = lane_index();
#pragma unroll
    for (int j = 0; j < step / 16; ++j) {
      const float* const left = scores[2 * j];
      const float* const right = scores[2 * j + 1];
      const unsigned weights[] = {round_pair(left[0], left[1]), round_pair(left[2], left[3]),
                                  round_pair(right[0], right[1]), round_pair(right[2], right[3])};
      multiply_16x8(totals, weights, two_ones, two_ones);
#pragma unroll
      for (int i = 0; i < slices; ++i) {
        unsigned v[4];
        load_transposed_matrices(v,
                                 values + (j * 16 + lane % 16) * stride + i * 16 + lane / 16 * 8);
        multiply_16x8(mixed[2 * i], weights, v[0], v[1]);
        multiply_16x8(mixed[2 * i + 1], weights, v[2], v[3]);
      }
    }
  }

  __device__ void store_results(Half* tile) const {
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      const float factor = __fdividef(1, totals[2 * lower]);
      Half* const row = tile + (lane_index() / 4 + lower * 8) * stride + lane_index() % 4 * 2;
#pragma unroll
      for (int i = 0; i < 2 * slices; ++i) {
        *reinterpret_cast<unsigned*>(row + i * 8) =
            narrow_pair(mixed[i][2 * lower] * factor, mixed[i][2 * lower + 1] * factor);
      }
    }
  }

  unsigned queries[slices][4];
  float scores[step / 8][4];
  float reference[2] = {lowest_float(), lowest_float()};  ///< The exponent whose weight is 1.
  float totals[4] = {};  ///< The sums of the weights, as their product with ones.
  float mixed[2 * slices][4] = {};
};

/// Starts to copy one head of a tile's tokens, from `first` on. The token `last` stands in for
/// those after it.
template <int head_size>
__device__ void start_head_copy(Half* to, const Half* head, int columns, int first, int last) {
  constexpr int pieces = AttentionTile::padded(head_size) / 8;
#pragma unroll
  for (int i = 0; i < AttentionTile::tokens * pieces; i += AttentionTile::threads) {
    const int row = (i + threadIdx.x) / pieces;
    const int channel = (i + threadIdx.x) % pieces * 8;
    const bool is_inside = head_size % 16 == 0 || channel < head_size;
    copy_async(to + row * AttentionTile::stride(head_size) + channel,
               head + offset_of(min(first + row, last), columns, is_inside ? channel : 0),
               is_inside);
  }
}

/// A block takes one head of 64 consecutive tokens, whichever sequences they are in, and walks
/// over the keys of all those sequences. A warp skips the keys that none of its queries can see. So
/// the grid depends only on the number of tokens, and short sequences need no padding.
template <int head_size, bool has_bias>
__global__ void __launch_bounds__(AttentionTile::threads, head_size <= 32 && !has_bias ? 7
                                                          : head_size <= 64            ? 4
                                                                                       : 2)
    attention(const AttentionArguments arguments) {
  using Tile = AttentionTile;
  using Warp = WarpAttention<head_size>;
  constexpr int stride = Warp::stride;
  extern __shared__ uint4 tiles[];
  __shared__ long long masks[2][Tile::tokens];
  Half* const queries = reinterpret_cast<Half*>(tiles);
  const auto keys = [&](int stage) { return queries + (1 + 2 * stage) * Tile::tokens * stride; };
  const auto values = [&](int stage) { return keys(stage) + Tile::tokens * stride; };

  const Heads& heads = arguments.heads;
  const int head = blockIdx.x % heads.query_heads;
  const int key_head = heads.query_heads + head / (heads.query_heads / heads.kv_heads);
  const int first_query = blockIdx.x / heads.query_heads * Tile::tokens;
  const int columns = (heads.query_heads + 2 * heads.kv_heads) * head_size;
  let_next_kernel_start();
  wait_for_previous_kernel();
  start_head_copy<head_size>(queries, heads.qkv + head * head_size, columns, first_query,
                             heads.rows - 1);

  const int warp_query = first_query + warp_index() * 16;
  const int lane_query = warp_query + lane_index() / 4;
  const Span spans[] = {span_of(arguments, lane_query), span_of(arguments, lane_query + 8)};
  const Span block = {span_of(arguments, first_query).start,
                      span_of(arguments, first_query + Tile::tokens - 1).end};
  const Span own = {__shfl_sync(whole_warp, spans[0].start, 0),
                    warp_query < heads.rows ? __shfl_sync(whole_warp, spans[1].end, 31) : 0};
  const bool has_one_sequence = __shfl_sync(whole_warp, spans[0].end, 0) == own.end;
  const auto start_stage = [&](int stage, int first) {
    if (first < block.end) {
      const Half* const from = heads.qkv + key_head * head_size;
      start_head_copy<head_size>(keys(stage), from, columns, first, block.end - 1);
      start_head_copy<head_size>(values(stage), from + heads.kv_heads * head_size, columns, first,
                                 block.end - 1);
      if (arguments.key_mask != nullptr && threadIdx.x < Tile::tokens) {
        copy_async<8>(&masks[stage][threadIdx.x],
                      arguments.key_mask + min(first + threadIdx.x, block.end - 1), true);
      }
    }
    commit_copies();
  };
  start_stage(0, block.start);
  start_stage(1, block.start + Tile::tokens);

  Warp warp;
  Half* const warp_tile = queries + warp_index() * 16 * stride;
  const int lane_key = lane_index() % 4 * 2;
  const auto add_bias = [&](int key) {
    const float* const bias = arguments.distance_bias + head * arguments.bias_stride;
    warp.for_each_score([&](int lower, int i, float& score) {
      const int index = arguments.max_distance + key + lane_key + i - (lane_query + lower * 8);
      score = score * arguments.scale + bias[min(max(index, 0), 2 * arguments.max_distance)];
    });
  };
  const auto hide_other_keys = [&](int key, unsigned unmasked) {
    // The bits from `token` on. The shift gives 0 for 32 bits or more.
    const auto from = [&](int token) { return __funnelshift_lc(0, ~0U, max(token - key, 0)); };
    warp.for_each_score([&](int lower, int i, float& score) {
      const unsigned visible = unmasked & from(spans[lower].start) & ~from(spans[lower].end);
      score = (visible >> lane_key & 1U << i) != 0 ? score : minus_infinity();
    });
  };
  for (int first = block.start, stage = 0; first < block.end; first += Tile::tokens, stage ^= 1) {
    wait_for_copies<1>();
    __syncthreads();
    if (first == block.start) {
      warp.load_queries(warp_tile);
    }
#pragma unroll
    for (int row = 0; row < Tile::tokens; row += Warp::step) {
      const int key = first + row;
      if (key >= own.end || key + Warp::step <= own.start) {
        continue;
      }
      const unsigned unmasked = __ballot_sync(
          whole_warp, arguments.key_mask == nullptr || masks[stage][row + lane_index()] != 0);
      warp.score(keys(stage) + row * stride);
      if constexpr (has_bias) {
        add_bias(key);
      }
      if (!has_one_sequence || unmasked != ~0U || key < own.start || key + Warp::step > own.end) {
        hide_other_keys(key, unmasked);
      }
      warp.weigh(has_bias ? log2_e : arguments.scale * log2_e);
      warp.mix(values(stage) + row * stride);
    }
    if (first + 2 * Tile::tokens < block.end) {
      __syncthreads();
    }
    start_stage(stage, first + 2 * Tile::tokens);
  }

  // The results pass through the warp's own queries, so that each lane can write 16 bytes.
  __syncwarp();
  warp.store_results(warp_tile);
  __syncwarp();
  constexpr int pieces = Tile::padded(head_size) / 8;
#pragma unroll
  for (int i = 0; i < 16 * pieces; i += warp_size) {
    const int row = (i + lane_index()) / pieces;
    const int channel = (i + lane_index()) % pieces * 8;
    store_bits(arguments.output + offset_of(warp_query + row, heads.query_heads * head_size,
                                            head * head_size + channel),
               *reinterpret_cast<const uint4*>(warp_tile + row * stride + channel),
               warp_query + row < heads.rows && channel < head_size);
  }
}

}  // namespace shapelane::kernels
