// What the attention kernels do between their two products: they mask the scores, and take an
// online softmax, so that no score reaches memory.
#pragma once

#include "kernels/cuda/device/instructions.cuh"

namespace shapelane::kernels {

/// A run of tokens, such as those that one token may attend to.
struct Span {
  int start;
  int end;
};

/// The tokens that any of the `count` tokens from `first` on may attend to.
__device__ inline Span span_of(const AttentionArguments& arguments, int first, int count = 1) {
  const Heads& heads = arguments.heads;
  const int last = min(first + count, heads.rows) - 1;
  first = min(first, last);
  if (arguments.starts != nullptr) {
    return {arguments.starts[first], arguments.ends[last]};
  }
  return {first - first % heads.length, last - last % heads.length + heads.length};
}

/// One warp's state for 16 queries of one head, which takes `step` keys at a time. A lane has two
/// of the queries, an upper and a lower, in the layout of `multiply_16x8`. For each step, the
/// kernel fills `scores`, calls `weigh`, and adds the product of `weights` and the values to
/// `mixed`.
template <int channels, int step, bool has_bias>
struct WarpSoftmax {
  static constexpr int mask_words = step / warp_size;

  __device__ WarpSoftmax(const AttentionArguments& arguments, int head, int first_query)
      : arguments(arguments),
        head(head),
        upper_query(first_query + lane_index() / 4),
        spans{span_of(arguments, upper_query), span_of(arguments, upper_query + 8)},
        common{__shfl_sync(whole_warp, spans[1].start, 31),
               __shfl_sync(whole_warp, spans[0].end, 0)} {}

  /// Calls `visit(lower, key, score)`, where `key` counts from the lane's first.
  template <class Visit>
  __device__ void for_each_score(const Visit& visit) {
#pragma unroll
    for (int i = 0; i < step / 2; ++i) {
      visit(i % 4 / 2, i / 4 * 8 + i % 2, scores[i]);
    }
  }

  /// Turns the scores of the keys from `key` on into `weights`. `unmasked` has a bit for each key.
  __device__ void weigh(int key, const unsigned (&unmasked)[mask_words]) {
    if constexpr (has_bias) {
      add_bias(key);
    }
    if ((unmasked[0] & unmasked[mask_words - 1]) != ~0U || key < common.start ||
        key + step > common.end) {
      hide_other_keys(key, unmasked);
    }
    exponentiate(has_bias ? log2_e : arguments.scale * log2_e);
    constexpr unsigned two_ones = 0x3c003c00;
#pragma unroll
    for (int j = 0; j < step / 16; ++j) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        weights[j][i] = round_pair(scores[8 * j + 2 * i], scores[8 * j + 2 * i + 1]);
      }
      multiply_16x8(totals, weights[j], two_ones, two_ones);
    }
  }

  /// Writes the results. They pass through the warp's own shared memory, so that each lane can
  /// write 16 bytes. `octet_at(row, octet)` is the place there of eight channels of a query.
  template <class OctetAt>
  __device__ void store(int head_size, const OctetAt& octet_at) const {
    const int lane = lane_index();
    __syncwarp();
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      const float factor = __fdividef(1, totals[2 * lower]);
#pragma unroll
      for (int i = 0; i < channels / 8; ++i) {
        const float* const pair = mixed + 4 * i + 2 * lower;
        reinterpret_cast<unsigned*>(octet_at(lane / 4 + lower * 8, i))[lane % 4] =
            narrow_pair(pair[0] * factor, pair[1] * factor);
      }
    }
    __syncwarp();
    const Heads& heads = arguments.heads;
#pragma unroll
    for (int i = 0; i < 16 * channels / 8; i += warp_size) {
      const int row = (i + lane) / (channels / 8);
      const int octet = (i + lane) % (channels / 8);
      const int query = upper_query - lane / 4 + row;
      store_bits(arguments.output +
                     offset_of(query, heads.query_heads * head_size, head * head_size + octet * 8),
                 *reinterpret_cast<const uint4*>(octet_at(row, octet)),
                 query < heads.rows && octet * 8 < head_size);
    }
  }

  float scores[step / 2];
  unsigned weights[step / 16][4];  ///< In float16, as the first operand of `multiply_16x8`.
  float mixed[channels / 2] = {};

 private:
  __device__ static int lane_key() { return lane_index() % 4 * 2; }

  __device__ void add_bias(int key) {
    const float* const bias = arguments.distance_bias + head * arguments.bias_stride;
    for_each_score([&](int lower, int i, float& score) {
      const int index = arguments.max_distance + key + lane_key() + i - (upper_query + lower * 8);
      score = score * arguments.scale + bias[min(max(index, 0), 2 * arguments.max_distance)];
    });
  }

  __device__ void hide_other_keys(int key, const unsigned (&unmasked)[mask_words]) {
    for_each_score([&](int lower, int i, float& score) {
      const int word = i / warp_size;
      // The word's bits from `token` on. The shift gives 0 for 32 bits or more.
      const auto from = [&](int token) {
        return __funnelshift_lc(0, ~0U, max(token - key - word * warp_size, 0));
      };
      const unsigned visible = unmasked[word] & from(spans[lower].start) & ~from(spans[lower].end);
      score = (visible >> lane_key() & 1U << i % warp_size) != 0 ? score : minus_infinity();
    });
  }

  /// `unit` makes a score a base-2 exponent. The results are relative to an earlier maximum until
  /// one would pass 256, so most steps rescale nothing.
  __device__ void exponentiate(float unit) {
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
    for (int i = 0; i < channels / 2; i += 4) {
      mixed[i + 2 * lower] *= fade;
      mixed[i + 2 * lower + 1] *= fade;
    }
  }

  const AttentionArguments& arguments;
  int head;
  int upper_query;
  Span spans[2];
  Span common;  ///< The keys that all 16 queries may attend to, which need no test.
  float reference[2] = {lowest_float(), lowest_float()};  ///< The exponent whose weight is 1.
  float totals[4] = {};  ///< The sums of the weights, as their product with ones.
};

}  // namespace shapelane::kernels
