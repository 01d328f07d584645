// The attention of single tokens over a paged KV cache. It is bound by memory and by latency.
#pragma once

#include "kernels/cuda/device/instructions.cuh"
#include "kernels/cuda/tiles.hpp"

namespace shapelane::kernels {

/// The keys and values of 16 neighbouring tokens, which go from global memory straight to the
/// tensor cores. As in `thin_product`, a lane loads 16 bytes at a time, and so takes the channels
/// in another order than the instruction expects. The queries and the sums use that order too.
template <int head_size>
struct KeyTile {
  static constexpr int tokens = 16;
  static constexpr int key_parts = divide_up(head_size, 32);
  static constexpr int value_parts = divide_up(head_size, 64);

  /// The token of a lane's `i`th score, which is also that of its `i`th value.
  __device__ static int token_at(int i) { return i / 2 * 8 + lane_index() % 4 * 2 + i % 2; }

  __device__ static uint4 load_channels(const Half* head, int channel) {
    return channel < head_size ? *reinterpret_cast<const uint4*>(head + channel) : uint4{};
  }

  /// The tokens after `last` repeat it, because the rest of its page may hold anything.
  __device__ void load(const Half* first_key, int stride, int key_to_value, int last) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const Half* const key = first_key + offset_of(min(i * 8 + lane_index() / 4, last), stride, 0);
#pragma unroll
      for (int part = 0; part < key_parts; ++part) {
        keys[i][part] = load_channels(key, part * 32 + lane_index() % 4 * 8);
      }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Half* const value = first_key + offset_of(min(token_at(i), last), stride, key_to_value);
#pragma unroll
      for (int part = 0; part < value_parts; ++part) {
        values[i][part] = load_channels(value, part * 64 + lane_index() / 4 * 8);
      }
    }
  }

  /// Gives a lane four products of the query `lane / 4`.
  __device__ void score(float* scores, const uint4 (&query)[key_parts]) const {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      float sums[4] = {};
#pragma unroll
      for (int part = 0; part < key_parts; ++part) {
        multiply_16x8(sums, {query[part].x, 0, query[part].y, 0}, keys[i][part].x, keys[i][part].y);
        multiply_16x8(sums, {query[part].z, 0, query[part].w, 0}, keys[i][part].z, keys[i][part].w);
      }
      scores[2 * i] = sums[0];
      scores[2 * i + 1] = sums[1];
    }
  }

  /// Adds the weighted values. `mixed[part][j][i]` is channel `64 part + 16 (lane % 4) + 8 i + j`.
  __device__ void mix(float (&mixed)[value_parts][8][2], const float* weights) const {
    const unsigned rounded[4] = {round_pair(weights[0], weights[1]), 0,
                                 round_pair(weights[2], weights[3]), 0};
#pragma unroll
    for (int part = 0; part < value_parts; ++part) {
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        const auto channel_of_two = [&](int i) {
          return __byte_perm(reinterpret_cast<const unsigned*>(&values[i][part])[j / 2],
                             reinterpret_cast<const unsigned*>(&values[i + 1][part])[j / 2],
                             j % 2 == 0 ? 0x5410 : 0x7632);
        };
        float sums[4] = {mixed[part][j][0], mixed[part][j][1]};
        multiply_16x8(sums, rounded, channel_of_two(0), channel_of_two(2));
        mixed[part][j][0] = sums[0];
        mixed[part][j][1] = sums[1];
      }
    }
  }

  uint4 keys[2][key_parts];
  uint4 values[4][value_parts];
};

/// A block takes one token, and up to eight query heads that share their keys. It may have any
/// number of warps. Each warp takes some of the keys, and keeps a softmax of its own until the end.
template <int head_size>
__global__ void __launch_bounds__(CachedAttentionBlock::max_threads, head_size <= 64 ? 2 : 1)
    cached_attention(const CachedAttentionArguments arguments) {
  using Block = CachedAttentionBlock;
  using Tile = KeyTile<head_size>;
  static_assert(fused::page_entries % Tile::tokens == 0);
  constexpr int max_warps = Block::max_threads / warp_size;
  constexpr int tiles_in_flight = head_size <= 64 ? 2 : 1;
  __shared__ float highests[max_warps][Block::heads];
  __shared__ float totals[max_warps][Block::heads];
  __shared__ __align__(16) float sums[max_warps][Block::heads][Tile::value_parts * 64 + 4];

  const Heads& heads = arguments.heads;
  const int row = blockIdx.x;
  const int heads_per_key = heads.query_heads / heads.kv_heads;
  const int kv_head = blockIdx.y % heads.kv_heads;
  const int heads_before = blockIdx.y / heads.kv_heads * Block::heads;
  const int first_head = kv_head * heads_per_key + heads_before;
  const int head_count = min(heads_per_key - heads_before, Block::heads);
  const int head = first_head + min(lane_index() / 4, head_count - 1);
  const int warp = warp_index();
  const int warps = blockDim.x / warp_size;
  let_next_kernel_start();
  wait_for_previous_kernel();
  const int last = arguments.last_keys[row];
  const int* const pages = arguments.pages + arguments.slots[row] * arguments.pages_per_slot;
  uint4 query[Tile::key_parts];
#pragma unroll
  for (int part = 0; part < Tile::key_parts; ++part) {
    query[part] =
        Tile::load_channels(heads.qkv + offset_of(row, arguments.query_stride, head * head_size),
                            part * 32 + lane_index() % 4 * 8);
  }

  float highest = lowest_float();  // The base-2 exponent whose weight is 1.
  float total = 0;
  float mixed[Tile::value_parts][8][2] = {};
  constexpr int step = tiles_in_flight * Tile::tokens;
  for (int first = warp * step; first <= last; first += warps * step) {
    Tile tiles[tiles_in_flight];
#pragma unroll
    for (int i = 0; i < tiles_in_flight; ++i) {
      const int key = min(first + i * Tile::tokens, last);
      const int entry =
          pages[key / fused::page_entries] * fused::page_entries + key % fused::page_entries;
      tiles[i].load(
          arguments.cache.first + offset_of(entry, arguments.cache.stride, kv_head * head_size),
          arguments.cache.stride, heads.kv_heads * head_size, last - key);
    }
    float scores[4 * tiles_in_flight];
#pragma unroll
    for (int i = 0; i < tiles_in_flight; ++i) {
      tiles[i].score(scores + 4 * i, query);
    }
    float top = highest;
#pragma unroll
    for (int i = 0; i < 4 * tiles_in_flight; ++i) {
      const int distance = last - first - Tile::token_at(i);
      const float bias = arguments.distance_bias != nullptr && distance >= 0
                             ? arguments.distance_bias[head * arguments.bias_stride + distance]
                             : 0;
      scores[i] = distance >= 0 ? (scores[i] * arguments.scale + bias) * log2_e : minus_infinity();
      top = fmaxf(top, scores[i]);
    }
    top = fmaxf(top, __shfl_xor_sync(whole_warp, top, 1));
    top = fmaxf(top, __shfl_xor_sync(whole_warp, top, 2));
    const float fade = fast_exp2(highest - top);
    highest = top;
    total *= fade;
#pragma unroll
    for (float& score : scores) {
      score = fast_exp2(score - top);
      total += score;
    }
#pragma unroll
    for (int i = 0; i < Tile::value_parts * 16; ++i) {
      mixed[i / 16][i / 2 % 8][i % 2] *= fade;
    }
#pragma unroll
    for (int i = 0; i < tiles_in_flight; ++i) {
      tiles[i].mix(mixed, scores + 4 * i);
    }
  }

  total = sum_over_lanes<4>(total);
  if (lane_index() % 4 == 0) {
    highests[warp][lane_index() / 4] = highest;
    totals[warp][lane_index() / 4] = total;
  }
#pragma unroll
  for (int i = 0; i < Tile::value_parts * 16; ++i) {
    sums[warp][lane_index() / 4][i / 16 * 64 + lane_index() % 4 * 16 + i % 16] =
        mixed[i / 16][i % 8][i / 8 % 2];
  }
  __syncthreads();
  for (int i = threadIdx.x * 8; i < head_count * head_size; i += blockDim.x * 8) {
    const int own = i / head_size;
    float top = lowest_float();
#pragma unroll
    for (int other = 0; other < max_warps && other < warps; ++other) {
      top = fmaxf(top, highests[other][own]);
    }
    float divisor = 0;
    Octet result = {};
#pragma unroll
    for (int other = 0; other < max_warps && other < warps; ++other) {
      const float fade = fast_exp2(highests[other][own] - top);
      divisor += fade * totals[other][own];
      Octet part;
      load(part, &sums[other][own][i % head_size]);
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        result[j] += fade * part[j];
      }
    }
#pragma unroll
    for (float& sum : result) {
      sum = __fdividef(sum, divisor);
    }
    store(arguments.output + offset_of(row * heads.query_heads + first_head, head_size, i), result);
  }
}

}  // namespace shapelane::kernels
