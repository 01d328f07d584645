// Attention over ragged sequences for many rows on Hopper, with heads of 64 channels.
#pragma once

#include "kernels/cuda/device/hopper_instructions.cuh"
#include "kernels/cuda/device/warp_softmax.cuh"

namespace shapelane::kernels {

/// A block takes one head of 128 consecutive tokens, whichever sequences they are in. The copy
/// engine brings the keys and values of those sequences through a ring, 64 tokens in each step.
/// Each of the two warpgroups has 64 of the queries, and skips the steps that none of them can see.
template <bool has_bias>
__global__ void __launch_bounds__(HopperAttentionTile::threads, 2)
    hopper_attention(const __grid_constant__ AttentionArguments arguments,
                     const __grid_constant__ TensorMap qkv) {
  using Tile = HopperAttentionTile;
  constexpr int row_bytes = Tile::head_size * 2;
  // A stage is refilled two steps after its use, so one warpgroup may lag a step behind the other.
  constexpr int steps_ahead = Tile::stages - 2;
  __shared__ Barrier has_queries;
  __shared__ Barrier filled[Tile::stages];
  __shared__ Barrier emptied[Tile::stages];
  if (threadIdx.x == 0) {
    has_queries.initialize(1);
    for (int stage = 0; stage < Tile::stages; ++stage) {
      filled[stage].initialize(1);
      emptied[stage].initialize(Tile::threads / warp_size);
    }
  }
  publish_barriers();
  let_next_kernel_start();
  wait_for_previous_kernel();

  const Heads& heads = arguments.heads;
  const int head = blockIdx.x % heads.query_heads;
  const int first_query = blockIdx.x / heads.query_heads * Tile::queries;
  const auto box = [](int index) {
    return shared_address(swizzled_memory()) + index * Tile::box_bytes;
  };
  const auto keys = [&](int step) { return box(2 + step % Tile::stages * 2); };
  const auto values = [&](int step) { return keys(step) + Tile::box_bytes; };
  if (threadIdx.x == 0) {
    has_queries.arrive_expecting(2 * Tile::box_bytes);
    copy_box(box(0), qkv, head * Tile::head_size, first_query, has_queries);
    copy_box(box(1), qkv, head * Tile::head_size, first_query + Tile::tokens, has_queries);
  }

  const int warp = warp_index();
  const int lane = lane_index();
  WarpSoftmax<Tile::head_size, Tile::tokens, has_bias> softmax(arguments, head,
                                                               first_query + warp * 16);
  const Span block = span_of(arguments, first_query, Tile::queries);
  const Span own = span_of(arguments, first_query + warp / 4 * Tile::tokens, Tile::tokens);
  const int key_head = heads.query_heads + head / (heads.query_heads / heads.kv_heads);
  const auto fill = [&](int step) {
    const int key = block.start + step * Tile::tokens;
    if (threadIdx.x == 0 && key < block.end) {
      Barrier& arrival = filled[step % Tile::stages];
      emptied[step % Tile::stages].wait(step / Tile::stages - 1);
      arrival.arrive_expecting(2 * Tile::box_bytes);
      copy_box(keys(step), qkv, key_head * Tile::head_size, key, arrival);
      copy_box(values(step), qkv, (key_head + heads.kv_heads) * Tile::head_size, key, arrival);
    }
    __syncwarp();
  };
  for (int step = 0; step < steps_ahead; ++step) {
    fill(step);
  }

  const auto octet_at = [&](int row, int octet) {
    return reinterpret_cast<Half*>(swizzled_memory() + (warp * 16 + row) * row_bytes) +
           (octet ^ row % 8) * 8;
  };
  unsigned queries[Tile::head_size / 16][4];
  has_queries.wait(0);
#pragma unroll
  for (int i = 0; i < Tile::head_size / 16; ++i) {
    load_matrices(queries[i], octet_at(lane % 16, 2 * i + lane / 16));
  }

  const auto is_unmasked = [&](int key) {
    return arguments.key_mask == nullptr || arguments.key_mask[min(key, block.end - 1)] != 0;
  };
  for (int step = 0, key = block.start; key < block.end; ++step, key += Tile::tokens) {
    fill(step + steps_ahead);
    filled[step % Tile::stages].wait(step / Tile::stages);
    if (key < own.end && key + Tile::tokens > own.start) {
      // A description counts in units of 16 bytes.
      begin_products();
#pragma unroll
      for (int i = 0; i < Tile::head_size / 16; ++i) {
        multiply_64x64<false>(softmax.scores, queries[i], describe_matrix(keys(step)) + 2 * i,
                              i > 0);
      }
      commit_products();
      const unsigned unmasked[] = {__ballot_sync(whole_warp, is_unmasked(key + lane)),
                                   __ballot_sync(whole_warp, is_unmasked(key + warp_size + lane))};
      wait_for_products<0>();
      pin_registers<Tile::tokens / 2>(softmax.scores);
      softmax.weigh(key, unmasked);
      pin_registers<Tile::head_size / 2>(softmax.mixed);
      begin_products();
#pragma unroll
      for (int j = 0; j < Tile::tokens / 16; ++j) {
        multiply_64x64<true>(softmax.mixed, softmax.weights[j],
                             describe_matrix(values(step)) + j * row_bytes);
      }
      commit_products();
      wait_for_products<0>();
      pin_registers<Tile::head_size / 2>(softmax.mixed);
    }
    if (lane == 0) {
      emptied[step % Tile::stages].arrive();
    }
  }
  softmax.store(Tile::head_size, octet_at);
}

}  // namespace shapelane::kernels
