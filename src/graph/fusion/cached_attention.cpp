#include "graph/fusion/cached_attention.hpp"

#include <algorithm>
#include <cmath>

namespace shapelane::fusion {
namespace {

constexpr const char* unusual_cache = "does not read its keys and values from a plain KV cache";

/// Every short distance, and then fewer and fewer of the longer ones, and the longest.
std::vector<std::int64_t> sample_distances(std::int64_t keys) {
  std::vector<std::int64_t> distances;
  for (std::int64_t distance = 0; distance < keys - 1; distance += 1 + distance / 2) {
    distances.push_back(distance);
  }
  distances.push_back(keys - 1);
  return distances;
}

/// The input that `tensor` is, or that it extends by one token.
Ref cache_input_of(Ref tensor) {
  const auto* const concat = tensor->as<symbolic::Concat>();
  const bool extends = concat != nullptr && concat->axis == 2 && tensor->operands.size() == 2 &&
                       tensor->operands[1]->dims[2] == 1;
  const Ref input = extends ? tensor->operands[0] : tensor;
  require_that(input->as<symbolic::Input>() != nullptr && input->rank() == 4, unusual_cache);
  return input;
}

}  // namespace

std::optional<CachedAttention> CachedAttentionReader::read(Ref value) {
  return read_if_attention(layers_, value,
                           [&](const AttentionCore& core) { return read_core(core); });
}

CachedAttention CachedAttentionReader::read_core(AttentionCore core) {
  require_that(std::ranges::none_of(core.other_operands,
                                    [&](Ref operand) { return layers_.varies(operand); }),
               "has scores that depend on an input");
  core.sizes.steps = &positions_;
  positions_.go_to(positions_.count - 1);
  const CacheView keys = view_of(core.keys, core.sizes, true);
  const CacheView values = view_of(core.values, core.sizes, false);
  const double scale = (score(core, 0, 0, large_product) - score(core, 0, 0, 0)) / large_product;
  CachedAttention found{.sizes = core.sizes,
                        .kv_heads = keys.tensor->dims[1].constant().value(),
                        .scale = scale * keys.factor,
                        .queries = {layers_, core.queries, core.sizes, false},
                        .key_input = cache_input_of(keys.tensor),
                        .value_input = cache_input_of(values.tensor)};
  found.scale *= found.queries.scale();
  const bool is_cross = found.key_input == keys.tensor;
  require_that(values.tensor->dims == keys.tensor->dims && values.factor == 1 &&
                   is_cross == (found.value_input == values.tensor) &&
                   !(is_cross && found.queries.is_rotated()),
               unusual_cache);
  if (!is_cross) {
    HeadSizes sizes = core.sizes;
    sizes.heads = found.kv_heads;
    const Projection& new_keys =
        found.new_keys.emplace(layers_, keys.tensor->operands[1], sizes, false);
    require_self_attention(
        found.queries, new_keys,
        found.new_values.emplace(layers_, values.tensor->operands[1], sizes, false));
    found.scale *= new_keys.scale();
  }
  require_that(found.scale > 0, "has scores that do not grow with the product");
  found.distance_bias = read_bias(core, scale, is_cross);
  return found;
}

CachedAttentionReader::CacheView CachedAttentionReader::view_of(Ref operand, const HeadSizes& sizes,
                                                                bool is_transposed) const {
  CacheView view{operand, 0};
  while (view.tensor->as<symbolic::Input>() == nullptr &&
         view.tensor->as<symbolic::Concat>() == nullptr) {
    const auto next =
        std::ranges::find_if(view.tensor->operands, [&](Ref x) { return layers_.varies(x); });
    require_that(
        next != view.tensor->operands.end() && view.tensor->as<symbolic::Slice>() == nullptr,
        unusual_cache);
    view.tensor = *next;
  }
  const std::int64_t kv_heads = cache_input_of(view.tensor)->dims[1].constant().value_or(0);
  require_that(
      kv_heads > 0 && sizes.heads % kv_heads == 0 && view.tensor->dims[3] == sizes.head_size,
      unusual_cache);
  const std::int64_t keys = layers_.evaluator().size(view.tensor->dims[2]);
  const std::int64_t size = sizes.head_size;
  for (std::int64_t head = 0; head < sizes.batch * sizes.heads; ++head) {
    for (std::int64_t channel = 0; channel < size; ++channel) {
      const std::int64_t key = channel % 2 == 0 ? keys - 1 : channel % keys;
      const std::int64_t index = is_transposed ? (head * size + channel) * keys + key
                                               : (head * keys + key) * size + channel;
      const std::vector<Term> terms = terms_of(layers_, {operand, index}, view.tensor);
      view.factor = head + channel == 0 ? terms.at(0).factor : view.factor;
      require_that(
          terms.size() == 1 && terms[0].factor == view.factor &&
              terms[0].index == (head / (sizes.heads / kv_heads) * keys + key) * size + channel,
          unusual_cache);
    }
  }
  return view;
}

double CachedAttentionReader::score(const AttentionCore& core, std::int64_t head,
                                    std::int64_t distance, double product) const {
  symbolic::Evaluator& evaluator = layers_.evaluator();
  const std::int64_t index = (head + 1) * evaluator.size(core.scores->dims.back()) - 1 - distance;
  return evaluator.evaluate({core.scores, index}, [&](symbolic::Evaluator::Element element) {
    return element.value != core.product ? std::nullopt
                                         : std::optional(element.index == index ? product : NAN);
  });
}

/// A softmax ignores what all its scores share, so the bias counts from that of the last key.
double CachedAttentionReader::bias(const AttentionCore& core, std::int64_t head,
                                   std::int64_t distance) const {
  return std::max(score(core, head, distance, 0) - score(core, head, 0, 0), masked_score);
}

std::vector<float> CachedAttentionReader::sample_bias(const AttentionCore& core,
                                                      double scale) const {
  std::vector<float> samples;
  for (std::int64_t head = 0; head < core.sizes.heads; ++head) {
    for (const std::int64_t distance :
         sample_distances(layers_.evaluator().size(core.scores->dims.back()))) {
      samples.push_back(static_cast<float>(bias(core, head, distance)));
      const double slope =
          (score(core, head, distance, 0) - score(core, head, distance, -large_product)) /
          large_product;
      require_that(
          samples.back() <= masked_score || std::abs(slope - scale) <= 1e-4 * std::abs(scale),
          "does more to its scores than scale them and add a bias");
    }
  }
  return samples;
}

std::vector<float> CachedAttentionReader::read_bias(const AttentionCore& core, double scale,
                                                    bool is_cross) {
  const std::int64_t count = positions_.count;
  positions_.go_to(count - 1);
  const std::vector<float> samples = sample_bias(core, scale);
  auto known = std::ranges::find(biases_, samples, &decltype(biases_)::value_type::first);
  if (known == biases_.end()) {
    known = biases_.insert(known, {samples, {}});
    const bool is_zero = std::ranges::count(samples, 0) == std::ssize(samples);
    require_that(is_zero || !is_cross, "has a bias over the encoder's tokens");
    for (std::int64_t i = 0; !is_zero && i < core.sizes.heads * count; ++i) {
      known->second.push_back(static_cast<float>(bias(core, i / count, i % count)));
    }
  }
  const std::vector<float>& table = known->second;
  for (const std::int64_t position : {std::min<std::int64_t>(2, count - 1), count / 3}) {
    positions_.go_to(position);
    const std::vector<std::int64_t> distances =
        sample_distances(layers_.evaluator().size(core.scores->dims.back()));
    for (std::size_t i = 0; const float sample : sample_bias(core, scale)) {
      const std::size_t entry = i / distances.size() * static_cast<std::size_t>(count) +
                                static_cast<std::size_t>(distances[i % distances.size()]);
      require_that(std::abs(sample - (table.empty() ? 0 : table.at(entry))) <= 2e-3,
                   "has a bias that depends on the tokens' positions");
      ++i;
    }
  }
  return table;
}

}  // namespace shapelane::fusion
