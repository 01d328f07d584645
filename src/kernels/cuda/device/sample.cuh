// Chooses each stream's next token, by the same rules and the same noise as kernels/sampler.cpp.
#pragma once

#include "kernels/cuda/device/instructions.cuh"
#include "kernels/cuda/tiles.hpp"
#include "kernels/noise.hpp"

namespace shapelane::kernels {

/// Orders tokens by a score, and equal scores by the lower token. No two tokens have one rank.
using Rank = unsigned long long;

/// A NaN ranks above every number.
__device__ inline Rank rank_of(float score, int token) {
  const unsigned bits = __float_as_uint(score == score ? score + 0.0F : not_a_number());
  return Rank{bits >> 31 != 0 ? ~bits : bits | 0x80000000} << 32 | ~static_cast<unsigned>(token);
}

__device__ inline int token_of(Rank rank) { return static_cast<int>(~static_cast<unsigned>(rank)); }

/// Combines a value from each thread of the block, and gives every thread the result.
template <class Value, class Combine>
__device__ Value reduce_block(Value value, const Combine& combine) {
  __shared__ Value of_warps[warp_size];
  static_assert(sample_threads == warp_size * warp_size);
  const auto reduce_warp = [&] {
#pragma unroll
    for (int distance = 1; distance < warp_size; distance *= 2) {
      value = combine(value, __shfl_xor_sync(whole_warp, value, distance));
    }
  };
  reduce_warp();
  __syncthreads();
  if (lane_index() == 0) {
    of_warps[threadIdx.x / warp_size] = value;
  }
  __syncthreads();
  value = of_warps[lane_index()];
  reduce_warp();
  return value;
}

/// One row of logits, which a block works on together.
struct Logits {
  __device__ float at(int token) const {
    return (suppressed[token / 32] >> token % 32 & 1) != 0 ? minus_infinity() : values[token];
  }

  /// Calls `visit(token, logit)` for this thread's share of the tokens from the rank `least` up.
  template <class Visit>
  __device__ void for_each(Rank least, const Visit& visit) const {
#pragma unroll 8
    for (int token = threadIdx.x; token < count; token += sample_threads) {
      if (const float logit = at(token); rank_of(logit, token) >= least) {
        visit(token, logit);
      }
    }
  }

  /// The rank of the token with the best `score(token, logit)`.
  template <class Score>
  __device__ Rank best(Rank least, const Score& score) const {
    Rank top = 0;
    for_each(least,
             [&](int token, float logit) { top = max(top, rank_of(score(token, logit), token)); });
    return reduce_block(top, [](Rank a, Rank b) { return max(a, b); });
  }

  /// The number of the tokens from `least` up, and the sum of their `weight(logit)`.
  template <class Weight>
  __device__ float2 measure(Rank least, const Weight& weight) const {
    float2 own{};
    for_each(least, [&](int, float logit) { own = {own.x + 1, own.y + weight(logit)}; });
    const auto add = [](float a, float b) { return a + b; };
    return {reduce_block(own.x, add), reduce_block(own.y, add)};
  }

  /// Raises `least` until it keeps only the fewest likeliest tokens that weigh `wanted`. This
  /// bisects the ranks, so it needs no sorting.
  template <class Weight>
  __device__ Rank truncate(Rank least, Rank top, float wanted, const Weight& weight) const {
    float kept = count;
    float too_few = 0;
    for (Rank too_high = top + 1; kept - too_few > 1 && too_high - least > 1;) {
      const Rank middle = least + (too_high - least) / 2;
      const float2 found = measure(middle, weight);
      (found.y >= wanted ? least : too_high) = middle;
      (found.y >= wanted ? kept : too_few) = found.x;
    }
    return least;
  }

  const float* values;
  const int* suppressed;
  int count;
};

__global__ void __launch_bounds__(sample_threads) sample_tokens(const SampleArguments arguments) {
  const int row = blockIdx.x;
  const Logits logits{arguments.logits + offset_of(row, arguments.stride, 0),
                      arguments.suppressed + row * divide_up(arguments.vocabulary, 32),
                      arguments.vocabulary};
  let_next_kernel_start();
  wait_for_previous_kernel();
  const double* const settings = arguments.sampling + 3 * row;
  const double temperature = settings[0];
  const Rank top = logits.best(0, [](int, float logit) { return logit; });
  const float highest = logits.at(token_of(top));
  int chosen = highest > minus_infinity() ? token_of(top) : -1;
  if (chosen >= 0 && temperature != 0 && !isinf(highest)) {
    Rank least = 0;
    if (settings[1] < logits.count) {
      least = logits.truncate(least, top, settings[1], [](float) { return 1.0F; });
    }
    if (settings[2] < 1) {
      const float unit = fmin(log2_e / temperature, 1e38);
      const auto weight = [&](float logit) { return fast_exp2((logit - highest) * unit); };
      least = logits.truncate(least, top, settings[2] * logits.measure(least, weight).y, weight);
    }
    const auto key = noise_key(arguments.seeds[2 * row], arguments.seeds[2 * row + 1]);
    chosen = token_of(logits.best(least, [&](int token, float logit) {
      return static_cast<float>((logit - highest) / temperature -
                                log(-log(uniform_noise(key, token))));
    }));
  }
  if (threadIdx.x == 0) {
    arguments.output[row] = chosen;
  }
}

}  // namespace shapelane::kernels
