// Attention over ragged sequences, on any GPU.
#pragma once

#include "kernels/cuda/device/warp_softmax.cuh"
#include "kernels/cuda/tiles.hpp"

namespace shapelane::kernels {

/// One warp's two products for 16 queries of one head, from tiles in shared memory.
template <int head_size>
struct WarpProducts {
  static constexpr int step = 32;  ///< The keys that are taken at a time.
  static constexpr int stride = AttentionTile::stride(head_size);
  static constexpr int slices = AttentionTile::padded(head_size) / 16;

  __device__ void load_queries(const Half* tile) {
#pragma unroll
    for (int i = 0; i < slices; ++i) {
      load_matrices(queries[i], tile + lane_index() % 16 * stride + i * 16 + lane_index() / 16 * 8);
    }
  }

  __device__ void score(float (&scores)[step / 2], const Half* keys) const {
    const int lane = lane_index();
#pragma unroll
    for (float& score : scores) {
      score = 0;
    }
#pragma unroll
    for (int i = 0; i < slices; ++i) {
#pragma unroll
      for (int j = 0; j < step / 16; ++j) {
        unsigned k[4];
        load_matrices(
            k, keys + (j * 16 + lane / 16 * 8 + lane % 8) * stride + i * 16 + lane / 8 % 2 * 8);
        multiply_16x8(scores + 8 * j, queries[i], k[0], k[1]);
        multiply_16x8(scores + 8 * j + 4, queries[i], k[2], k[3]);
      }
    }
  }

  __device__ static void mix(float* mixed, const unsigned (&weights)[step / 16][4],
                             const Half* values) {
    const int lane = lane_index();
#pragma unroll
    for (int j = 0; j < step / 16; ++j) {
#pragma unroll
      for (int i = 0; i < slices; ++i) {
        unsigned v[4];
        load_transposed_matrices(v,
                                 values + (j * 16 + lane % 16) * stride + i * 16 + lane / 16 * 8);
        multiply_16x8(mixed + 8 * i, weights[j], v[0], v[1]);
        multiply_16x8(mixed + 8 * i + 4, weights[j], v[2], v[3]);
      }
    }
  }

  unsigned queries[slices][4];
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
    attention(const __grid_constant__ AttentionArguments arguments) {
  using Tile = AttentionTile;
  using Warp = WarpProducts<head_size>;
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
  WarpSoftmax<Tile::padded(head_size), Warp::step, has_bias> softmax(arguments, head, warp_query);
  const Span block = span_of(arguments, first_query, Tile::tokens);
  const Span own = warp_query < heads.rows ? span_of(arguments, warp_query, 16) : Span{};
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
      warp.score(softmax.scores, keys(stage) + row * stride);
      softmax.weigh(key, {unmasked});
      Warp::mix(softmax.mixed, softmax.weights, values(stage) + row * stride);
    }
    if (first + 2 * Tile::tokens < block.end) {
      __syncthreads();
    }
    start_stage(stage, first + 2 * Tile::tokens);
  }
  softmax.store(head_size,
                [&](int row, int octet) { return warp_tile + row * stride + octet * 8; });
}

}  // namespace shapelane::kernels
