#include "graph/fusion/attention_core.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/text.hpp"

namespace shapelane::fusion {
namespace {

bool is_rearrangement(Ref value) {
  return value->as<symbolic::Rearrange>() != nullptr || value->as<symbolic::Reshape>() != nullptr;
}

/// The result of the MatMul that `value` is only a rearrangement of. Null if there is none.
Ref product_behind(const Layers& layers, Ref value) {
  while (layers.inputs_of(value, "MatMul").empty()) {
    if (!is_rearrangement(value)) {
      return nullptr;
    }
    value = value->operands[0];
  }
  return value;
}

/// Requires a matrix of this size for each head of each sequence. `result` has the joined heads.
void require_matrices(Ref value, Ref result, std::int64_t heads, const symbolic::Dims& matrix) {
  const std::span dims(value->dims);
  require_that(value->rank() >= 3 && std::ranges::equal(dims.last(2), matrix) &&
                   product(dims.first(dims.size() - 2)) == result->dims[0] * heads,
               "does not have one product for each head");
}

void require_joined_heads(const Layers& layers, Ref result, Ref by_head, const HeadSizes& sizes) {
  const std::int64_t channels = sizes.heads * sizes.head_size;
  for (const std::int64_t token : {sizes.length / 2, sizes.batch * sizes.length - 1}) {
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      symbolic::Evaluator::Element element{result, token * channels + channel};
      while (element.value != by_head) {
        element = layers.evaluator().moved_from(element).value();
      }
      const std::int64_t head = token / sizes.length * sizes.heads + channel / sizes.head_size;
      require_that(element.index == (head * sizes.length + token % sizes.length) * sizes.head_size +
                                        channel % sizes.head_size,
                   "joins its heads in an unusual order");
    }
  }
}

void find_score_operands(const Layers& layers, AttentionCore& core) {
  std::set<Ref> seen;
  for (std::vector<Ref> stack = {core.scores}; !stack.empty();) {
    const Ref value = stack.back();
    stack.pop_back();
    if (!seen.insert(value).second) {
      continue;
    }
    if (!layers.varies(value) || value->as<symbolic::Input>() != nullptr) {
      core.other_operands.push_back(value);
    } else if (core.product == nullptr && !layers.inputs_of(value, "MatMul").empty()) {
      core.product = value;
    } else {
      require_that(value->as<symbolic::Elementwise>() != nullptr || is_rearrangement(value),
                   "has scores that are more than one product, a mask and a bias");
      stack.insert(stack.end(), value->operands.begin(), value->operands.end());
    }
  }
  require_that(core.product != nullptr, "has scores that come from no MatMul");
}

}  // namespace

/// PyTorch replaces the NaNs of a query that has no key, which the fused operators leave to probes.
Ref softmax_of_attention(const Layers& layers, Ref value) {
  const Ref by_head = value->rank() == 3 && value->type == DataType::float32
                          ? product_behind(layers, value)
                          : nullptr;
  if (by_head == nullptr) {
    return nullptr;
  }
  Ref weights = layers.inputs_of(by_head, "MatMul").at(0);
  weights = weights->as<symbolic::Reshape>() != nullptr ? weights->operands[0] : weights;
  if (const std::vector<Ref> choice = layers.inputs_of(weights, "Where");
      choice.size() == 3 && layers.inputs_of(choice[0], "IsNaN") == std::vector{choice[2]}) {
    weights = choice[2];
  }
  return layers.inputs_of(weights, "Softmax").empty() ? nullptr : weights;
}

AttentionCore read_attention_core(const Layers& layers, Ref result) {
  const Ref by_head = product_behind(layers, result);
  const Ref softmax = softmax_of_attention(layers, result);
  const std::int64_t head_size = by_head->dims.back().constant().value_or(0);
  require_that(head_size > 0 && head_size <= fused::max_head_size &&
                   head_size % fused::channel_multiple == 0,
               fmt::format("has heads whose size is not a multiple of {} up to {}",
                           fused::channel_multiple, fused::max_head_size));
  require_that(softmax->as<symbolic::Softmax>() != nullptr &&
                   softmax->as<symbolic::Softmax>()->axes == symbolic::Axes{softmax->rank() - 1},
               "does not run over the keys");
  const std::int64_t heads = result->dims[2].constant().value_or(0) / head_size;
  const symbolic::Expr& length = result->dims[1];
  const symbolic::Expr& keys = softmax->dims.back();
  const symbolic::Evaluator& evaluator = layers.evaluator();
  AttentionCore core{};
  core.sizes = {evaluator.size(result->dims[0]), heads, evaluator.size(length), head_size};
  core.scores = softmax->operands[0];
  core.values = layers.inputs_of(by_head, "MatMul").at(1);
  find_score_operands(layers, core);
  core.queries = layers.inputs_of(core.product, "MatMul").at(0);
  core.keys = layers.inputs_of(core.product, "MatMul").at(1);
  require_matrices(core.queries, result, heads, {length, head_size});
  require_matrices(core.keys, result, heads, {head_size, keys});
  require_matrices(core.values, result, heads, {keys, head_size});
  require_matrices(core.product, result, heads, {length, keys});
  require_matrices(softmax, result, heads, {length, keys});
  require_joined_heads(layers, result, by_head, core.sizes);
  return core;
}

void require_that(bool holds, const std::string& otherwise) {
  if (!holds) {
    throw symbolic::Unsupported{otherwise};
  }
}

void require_self_attention(const Projection& queries, const Projection& keys,
                            const Projection& values) {
  const Ref input = queries.linear().input;
  require_that(keys.linear().input == input && values.linear().input == input,
               "takes its queries, keys and values from different tensors");
  const auto are_close = [](const std::vector<float>& a, const std::vector<float>& b) {
    return std::ranges::equal(a, b, [](float x, float y) { return std::abs(x - y) <= 1e-6F; });
  };
  const Rotation of_queries = queries.rotation_at(queries.positions() - 1);
  const Rotation of_keys = keys.rotation_at(queries.positions() - 1);
  require_that(queries.is_interleaved() == keys.is_interleaved() &&
                   are_close(of_queries.cos, of_keys.cos) &&
                   are_close(of_queries.sin, of_keys.sin) && !values.is_rotated() &&
                   values.scale() == 1 && queries.scale() * keys.scale() > 0,
               "scales or rotates its queries, keys or values in an unusual way");
}

}  // namespace shapelane::fusion
