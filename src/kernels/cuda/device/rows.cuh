// The kernels that work on one row or one sequence at a time, and are bound by memory.
#pragma once

#include "kernels/cuda/device/epilogues.cuh"
#include "kernels/cuda/tiles.hpp"

namespace shapelane::kernels {

/// A warp normalizes one row, and each of its lanes keeps `octets` of that row in registers.
template <int octets>
__global__ void __launch_bounds__(row_kernel_threads) norm(const NormArguments arguments) {
  const Normalization& norm = arguments.norm;
  const int channels = arguments.channels;
  const int row = blockIdx.x * (row_kernel_threads / warp_size) + warp_index();
  Octet sums[octets] = {};
  Octet scales[octets];
  Octet shifts[octets] = {};
  const auto for_each_octet = [&](const auto& visit) {
#pragma unroll
    for (int i = 0; i < octets; ++i) {
      if (const int column = (i * warp_size + lane_index()) * 8; column < channels) {
        visit(i, column);
      }
    }
  };
  const auto average = [&](const auto& term) {
    float total = 0;
    for_each_octet([&](int i, int) {
#pragma unroll
      for (const float sum : sums[i]) {
        total += term(sum);
      }
    });
    return sum_over_lanes<warp_size>(total) / channels;
  };
  let_next_kernel_start();
  for_each_octet([&](int i, int column) {
    load(scales[i], norm.scale + column);
    if (norm.shift != nullptr) {
      load(shifts[i], norm.shift + column);
    }
  });
  wait_for_previous_kernel();
  if (row >= arguments.rows) {
    return;
  }

  const auto add_row = [&](const float* table, int entry) {
    for_each_octet(
        [&](int i, int column) { add_from(sums[i], table + offset_of(entry, channels, column)); });
  };
  if (arguments.x != nullptr) {
    add_row(arguments.x, row);
  }
  bool is_valid = true;
#pragma unroll
  for (const auto& [table, indices, entries] : arguments.embeddings) {
    if (table != nullptr) {
      const int entry =
          entry_at(indices.wide != nullptr ? indices.wide[row] : indices.narrow[row], entries);
      is_valid &= entry >= 0;
      add_row(table, max(entry, 0));
    }
  }
  if (!is_valid) {
    for_each_octet([&](int i, int) {
#pragma unroll
      for (float& sum : sums[i]) {
        sum = not_a_number();
      }
    });
  }
  const float mean = norm.is_rms ? 0 : average([](float sum) { return sum; });
  const float factor =
      rsqrtf(average([&](float sum) { return (sum - mean) * (sum - mean); }) + norm.epsilon);
  for_each_octet([&](int i, int column) {
    const long long at = offset_of(row, channels, column);
    store(norm.wide_output + at, sums[i], norm.wide == fused::WideOutput::sum);
    normalize(sums[i], mean, factor, scales[i], shifts[i]);
    store(norm.output + at, sums[i]);
    store(norm.wide_output + at, sums[i], norm.wide == fused::WideOutput::normalized);
  });
}

/// A block rotates one row, and may append it to a KV cache. A thread takes eight channels at a
/// time.
template <bool is_interleaved>
__global__ void __launch_bounds__(row_kernel_threads) rotary(const RotaryArguments arguments) {
  let_next_kernel_start();
  wait_for_previous_kernel();
  const Heads& heads = arguments.heads;
  const Indices& positions = arguments.positions;
  const int row = blockIdx.x;
  const int pairs = arguments.pairs;
  const int columns = (heads.query_heads + 2 * heads.kv_heads) * heads.head_size;
  const int entry = entry_at(positions.wide != nullptr     ? positions.wide[row]
                             : positions.narrow != nullptr ? positions.narrow[row]
                                                           : row % heads.length,
                             arguments.entries);
  const int cache_entry = arguments.cache_entries != nullptr ? arguments.cache_entries[row] : -1;
  for (int column = threadIdx.x * 8; column < columns; column += row_kernel_threads * 8) {
    const Half* const from = heads.qkv + offset_of(row, columns, column);
    const bool is_value = column / heads.head_size >= heads.query_heads + heads.kv_heads;
    Octet x;
    load(x, from);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      if (const int channel = column % heads.head_size + i; !is_value && channel < 2 * pairs) {
        const bool is_first = is_interleaved ? i % 2 == 0 : channel < pairs;
        const int pair = is_interleaved ? channel / 2 : channel - (is_first ? 0 : pairs);
        const float partner = widen(from[i + (is_first ? 1 : -1) * (is_interleaved ? 1 : pairs)]);
        const long long angle = offset_of(entry, pairs, pair);
        x[i] = entry < 0 ? not_a_number()
                         : x[i] * arguments.cos[angle] +
                               (is_first ? -partner : partner) * arguments.sin[angle];
      }
    }
    store(arguments.output + offset_of(row, columns, column), x);
    const int cache_column = column - heads.query_heads * heads.head_size;
    store(arguments.cache.first + offset_of(cache_entry, arguments.cache.stride, cache_column), x,
          cache_entry >= 0 && cache_column >= 0);
  }
}

/// A thread reduces one channel of one sequence.
template <int reduction>
__global__ void __launch_bounds__(row_kernel_threads)
    reduce_sequences(const ReduceArguments arguments) {
  using fused::SequenceReduction;
  constexpr auto kind = static_cast<SequenceReduction>(reduction);
  let_next_kernel_start();
  wait_for_previous_kernel();
  const int slot = blockIdx.x;
  const int channel = blockIdx.y * row_kernel_threads + threadIdx.x;
  if (channel >= arguments.channels) {
    return;
  }
  const int first = arguments.first_tokens[slot];
  const int last = arguments.last_tokens[slot];
  float result = arguments.x[offset_of(first, arguments.channels, channel)];
#pragma unroll 8
  for (int token = first + 1; token <= last; ++token) {
    const float x = arguments.x[offset_of(token, arguments.channels, channel)];
    result = kind == SequenceReduction::sum       ? result + x
             : kind == SequenceReduction::maximum ? fmaxf(result, x)
                                                  : fminf(result, x);
  }
  arguments.output[offset_of(slot, arguments.channels, channel)] = result;
}

}  // namespace shapelane::kernels
