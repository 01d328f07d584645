#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <numeric>
#include <span>
#include <vector>

#include <shapelane/error.hpp>

#include "kernels/kernels.hpp"
#include "kernels/sampler.hpp"
#include "tensor/minifloat.hpp"

namespace shapelane::kernels {
namespace {

using Row = std::vector<double>;
using Index = std::int64_t;

float widen(Half value) {
  static const std::vector<float> values = [] {
    std::vector<float> all;
    for (std::uint32_t code = 0; code <= UINT16_MAX; ++code) {
      all.push_back(static_cast<float>(minifloat::decode(DataType::float16, code)));
    }
    return all;
  }();
  return values[value];
}

Half narrow(double value) {
  constexpr Half nan = 0x7fff;
  return std::isfinite(value)
             ? static_cast<Half>(minifloat::encode(DataType::float16, value).value_or(nan))
             : nan;
}

/// The entry of a table that a row's index selects, or -1 if the index is outside the table.
Index entry_at(const Indices& indices, Index row, Index entries) {
  const Index index = indices.wide != nullptr ? indices.wide[row] : indices.narrow[row];
  return index < -entries || index >= entries ? -1 : (index + entries) % entries;
}

double activate(fused::Activation activation, double x) {
  switch (activation) {
    case fused::Activation::gelu:
      return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    case fused::Activation::gelu_tanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case fused::Activation::relu:
      return x < 0 ? 0 : x;
    case fused::Activation::silu:
      return x / (1 + std::exp(-x));
    case fused::Activation::none:
      break;
  }
  return x;
}

std::vector<float> widened(const Half* values, Index count) {
  std::vector<float> result(static_cast<std::size_t>(count));
  std::transform(values, values + count, result.begin(), widen);
  return result;
}

/// Writes the product, as [rows, columns], to `output`.
void multiply(const Product& product, float* output) {
  const Index depth = product.depth;
  const std::vector<float> x = widened(product.x, product.rows * depth);
  for (Index column = 0; column < product.columns; ++column) {
    const std::vector<float> weight = widened(product.weight + column * depth, depth);
    const float* const weights = weight.data();
    for (Index row = 0; row < product.rows; ++row) {
      const Index at = row * product.columns + column;
      const float* const values = x.data() + row * depth;
      double sum = product.bias != nullptr ? product.bias[column] : 0;
      sum += product.half_residual != nullptr ? widen(product.half_residual[at]) : 0;
      sum += product.float_residual != nullptr ? product.float_residual[at] : 0;
      for (Index k = 0; k < depth; ++k) {
        sum += values[k] * weights[k];
      }
      output[at] = static_cast<float>(sum);
    }
  }
}

void normalize(const Row& sums, const Normalization& norm, Index row) {
  const auto count = static_cast<double>(sums.size());
  const double mean = norm.is_rms ? 0 : std::reduce(sums.begin(), sums.end()) / count;
  double variance = 0;
  for (const double sum : sums) {
    variance += (sum - mean) * (sum - mean) / count;
  }
  for (std::size_t i = 0; i < sums.size(); ++i) {
    const double result = (sums[i] - mean) / std::sqrt(variance + norm.epsilon) * norm.scale[i] +
                          (norm.shift != nullptr ? norm.shift[i] : 0);
    const std::size_t at = static_cast<std::size_t>(row) * sums.size() + i;
    norm.output[at] = narrow(result);
    norm.wide_output[at] = static_cast<float>(norm.wide == fused::WideOutput::sum          ? sums[i]
                                              : norm.wide == fused::WideOutput::normalized ? result
                                                                                           : NAN);
  }
}

/// One head of one row. The keys' heads are numbered after the queries', and the values' last.
const Half* head_at(const Heads& heads, Index row, Index head) {
  return heads.qkv + (row * (heads.query_heads + 2 * heads.kv_heads) + head) * heads.head_size;
}

/// A key's score, and the address of its values.
using ScoredKey = std::pair<double, const Half*>;

double dot(const Half* query, const Half* key, Index size) {
  return std::inner_product(query, query + size, key, 0.0, std::plus(),
                            [](Half a, Half b) { return widen(a) * widen(b); });
}

/// Writes the values' mean, weighted by the softmax of their scores.
void mix_values(const std::vector<ScoredKey>& keys, std::span<Half> output) {
  Row mixed(output.size());
  double total = 0;
  const double highest = keys.empty() ? 0 : std::ranges::max(keys, {}, &ScoredKey::first).first;
  for (const auto& [score, values] : keys) {
    const double weight = std::exp(score - highest);
    for (std::size_t i = 0; i < mixed.size(); ++i) {
      mixed[i] += weight * widen(values[i]);
    }
    total += weight;
  }
  std::ranges::transform(mixed, output.begin(),
                         [&](double sum) { return narrow(total > 0 ? sum / total : NAN); });
}

std::span<Half> output_head(Half* output, const Heads& heads, Index row, Index head) {
  return {output + (row * heads.query_heads + head) * heads.head_size,
          static_cast<std::size_t>(heads.head_size)};
}

void attend(const AttentionArguments& arguments, Index query, Index head) {
  const Heads& heads = arguments.heads;
  const bool is_ragged = arguments.starts != nullptr;
  const Index start = is_ragged ? arguments.starts[query] : query - query % heads.length;
  const Index end = is_ragged ? arguments.ends[query] : start + heads.length;
  const Index key_head = heads.query_heads + head / (heads.query_heads / heads.kv_heads);
  std::vector<ScoredKey> keys;
  for (Index key = start; key < end; ++key) {
    if (arguments.key_mask != nullptr && arguments.key_mask[key] == 0) {
      continue;
    }
    const Index distance = head * arguments.bias_stride + arguments.max_distance + (key - query);
    keys.emplace_back(
        arguments.scale *
                dot(head_at(heads, query, head), head_at(heads, key, key_head), heads.head_size) +
            (arguments.distance_bias != nullptr ? arguments.distance_bias[distance] : 0),
        head_at(heads, key, key_head + heads.kv_heads));
  }
  mix_values(keys, output_head(arguments.output, heads, query, head));
}

void attend(const CachedAttentionArguments& arguments, Index row, Index head) {
  const Heads& heads = arguments.heads;
  const Half* const query = heads.qkv + row * arguments.query_stride + head * heads.head_size;
  const int* const pages = arguments.pages + Index{arguments.slots[row]} * arguments.pages_per_slot;
  const Index last = arguments.last_keys[row];
  std::vector<ScoredKey> keys;
  for (Index key = 0; key <= last; ++key) {
    const Index entry =
        Index{pages[key / fused::page_entries]} * fused::page_entries + key % fused::page_entries;
    const Half* const stored = arguments.cache.first + entry * arguments.cache.stride +
                               head / (heads.query_heads / heads.kv_heads) * heads.head_size;
    const Index distance = head * arguments.bias_stride + last - key;
    keys.emplace_back(
        arguments.scale * dot(query, stored, heads.head_size) +
            (arguments.distance_bias != nullptr ? arguments.distance_bias[distance] : 0),
        stored + Index{heads.kv_heads} * heads.head_size);
  }
  mix_values(keys, output_head(arguments.output, heads, row, head));
}

template <class Arguments>
void attend_with_every_head(const Arguments& arguments) {
  for (Index row = 0; row < arguments.heads.rows; ++row) {
    for (Index head = 0; head < arguments.heads.query_heads; ++head) {
      attend(arguments, row, head);
    }
  }
}

int sample_row(const SampleArguments& arguments, Index row) {
  const float* const first = arguments.logits + row * arguments.stride;
  const int* const suppressed = arguments.suppressed + row * ((arguments.vocabulary + 31) / 32);
  std::vector<float> logits(first, first + arguments.vocabulary);
  for (std::size_t token = 0; token < logits.size(); ++token) {
    if ((static_cast<unsigned>(suppressed[token / 32]) >> token % 32 & 1U) != 0) {
      logits[token] = -HUGE_VALF;
    }
  }
  const double* const settings = arguments.sampling + 3 * row;
  const long long* const seeds = arguments.seeds + 2 * row;
  try {
    return static_cast<int>(sample(logits,
                                   {settings[0], static_cast<std::int64_t>(settings[1]),
                                    settings[2], static_cast<std::uint64_t>(seeds[0])},
                                   static_cast<std::uint64_t>(seeds[1])));
  } catch (const Error&) {
    return -1;
  }
}

class ReferenceKernels final : public Kernels {
 public:
  void run(const LinearArguments& arguments, void* /*stream*/) const override {
    const Product& product = arguments.product;
    std::vector<float> sums(static_cast<std::size_t>(Index{product.rows} * product.columns));
    multiply(product, sums.data());
    const std::size_t step = arguments.is_gated ? 2 : 1;
    for (std::size_t i = 0; i < sums.size(); i += step) {
      arguments.output[i / step] =
          narrow(activate(arguments.activation, sums[i]) * (arguments.is_gated ? sums[i + 1] : 1));
    }
  }

  void run(const LinearSumArguments& arguments, void* /*stream*/) const override {
    multiply(arguments.product, arguments.output);
  }

  void run(const LinearNormArguments& arguments, void* stream) const override {
    multiply(arguments.product, arguments.norm.wide_output);
    run(norm_of_sums(arguments), stream);
  }

  void run(const NormArguments& arguments, void* /*stream*/) const override {
    const Index channels = arguments.channels;
    for (Index row = 0; row < arguments.rows; ++row) {
      Row sums(static_cast<std::size_t>(channels));
      const auto add = [&](const float* table, Index entry) {
        for (Index i = 0; table != nullptr && i < channels; ++i) {
          sums[static_cast<std::size_t>(i)] += entry < 0 ? NAN : table[entry * channels + i];
        }
      };
      add(arguments.x, row);
      for (const auto& [table, indices, entries] : arguments.embeddings) {
        add(table, table != nullptr ? entry_at(indices, row, entries) : -1);
      }
      normalize(sums, arguments.norm, row);
    }
  }

  void run(const RotaryArguments& arguments, void* /*stream*/) const override {
    const Heads& heads = arguments.heads;
    const Indices& positions = arguments.positions;
    std::copy(heads.qkv, head_at(heads, heads.rows, 0), arguments.output);
    for (Index row = 0; row < heads.rows; ++row) {
      const int place = static_cast<int>(row % heads.length);
      const Index entry = positions.narrow != nullptr || positions.wide != nullptr
                              ? entry_at(positions, row, arguments.entries)
                              : entry_at({&place, nullptr}, 0, arguments.entries);
      for (Index head = 0; head < heads.query_heads + heads.kv_heads; ++head) {
        const Half* const x = head_at(heads, row, head);
        Half* const y = arguments.output + (x - heads.qkv);
        for (Index pair = 0; pair < arguments.pairs; ++pair) {
          const Index first = arguments.is_interleaved ? 2 * pair : pair;
          const Index second = arguments.is_interleaved ? first + 1 : pair + arguments.pairs;
          const double cos = entry < 0 ? NAN : arguments.cos[entry * arguments.pairs + pair];
          const double sin = entry < 0 ? NAN : arguments.sin[entry * arguments.pairs + pair];
          y[first] = narrow(widen(x[first]) * cos - widen(x[second]) * sin);
          y[second] = narrow(widen(x[second]) * cos + widen(x[first]) * sin);
        }
      }
      if (arguments.cache_entries != nullptr && arguments.cache_entries[row] >= 0) {
        std::copy_n(
            arguments.output + (head_at(heads, row, heads.query_heads) - heads.qkv),
            2 * heads.kv_heads * heads.head_size,
            arguments.cache.first + Index{arguments.cache_entries[row]} * arguments.cache.stride);
      }
    }
  }

  void run(const AttentionArguments& arguments, void* /*stream*/) const override {
    attend_with_every_head(arguments);
  }

  void run(const CachedAttentionArguments& arguments, void* /*stream*/) const override {
    attend_with_every_head(arguments);
  }

  void run(const SampleArguments& arguments, void* /*stream*/) const override {
    for (Index row = 0; row < arguments.rows; ++row) {
      arguments.output[row] = sample_row(arguments, row);
    }
  }

  void run(const ReduceArguments& arguments, void* /*stream*/) const override {
    const Index channels = arguments.channels;
    for (Index slot = 0; slot < arguments.slots; ++slot) {
      for (Index i = 0; i < channels; ++i) {
        const Index first = arguments.first_tokens[slot];
        double result = arguments.x[first * channels + i];
        for (Index token = first + 1; token <= arguments.last_tokens[slot]; ++token) {
          const double x = arguments.x[token * channels + i];
          result = arguments.reduction == fused::SequenceReduction::sum ? result + x
                   : arguments.reduction == fused::SequenceReduction::maximum
                       ? std::fmax(result, x)
                       : std::fmin(result, x);
        }
        arguments.output[slot * channels + i] = static_cast<float>(result);
      }
    }
  }
};

}  // namespace

const Kernels& reference_kernels() {
  static const ReferenceKernels kernels;
  return kernels;
}

}  // namespace shapelane::kernels
