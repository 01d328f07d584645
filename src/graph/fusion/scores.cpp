#include "graph/fusion/scores.hpp"

#include <algorithm>
#include <cmath>

namespace shapelane::fusion {
namespace {

using analysis::TokenFlow;

/// Evaluates the scores of the first sequence in a batch.
class ScoreReader {
 public:
  ScoreReader(const Layers& layers, const TokenFlow* flow, const AttentionCore& core)
      : layers_(layers), flow_(flow), core_(core), length_(core.sizes.length) {}

  Scores run() && {
    for (const Ref operand : core_.other_operands) {
      const auto* const input = operand->as<symbolic::Input>();
      input != nullptr ? add_mask(input->index) : add_constant(operand);
    }
    result_.scale = (score({0, 0}, large_product) - score({0, 0}, 0)) / large_product;
    if (!(result_.scale > 0)) {
      throw symbolic::Unsupported{"has scores that do not grow with the product"};
    }
    const std::int64_t far = length_ - 1;
    const std::int64_t near = std::min<std::int64_t>(far, 1);
    for (std::int64_t head = 0; head < core_.sizes.heads; ++head) {
      for (const std::int64_t distance : {-far, -near, std::int64_t{0}, near, far}) {
        check_scale_and_mask({head, distance});
      }
      const std::int64_t reach = depends_on_distance_ ? far : -1;
      for (std::int64_t distance = -reach; distance <= reach; ++distance) {
        const double bias = std::max(score({head, distance}, 0), masked_score);
        result_.distance_bias.push_back(static_cast<float>(bias));
      }
    }
    if (std::ranges::all_of(result_.distance_bias, [](float bias) { return bias == 0; })) {
      result_.distance_bias.clear();
    }
    return std::move(result_);
  }

 private:
  /// Stands for all the pairs of a query and a key that are this far apart.
  struct TokenPair {
    std::int64_t head;
    std::int64_t distance;
    bool masks_query{};
    bool masks_key{};
  };

  void add_constant(Ref value) {
    const bool is_scalar = value->as<symbolic::Known>() != nullptr && product(value->dims) == 1;
    if (!is_scalar &&
        (flow_ == nullptr || flow_->use_of(value) > TokenFlow::Operand::by_distance)) {
      throw symbolic::Unsupported{"has a bias that depends on the tokens' positions"};
    }
    depends_on_distance_ = depends_on_distance_ ||
                           (!is_scalar && flow_->use_of(value) == TokenFlow::Operand::by_distance);
  }

  void add_mask(std::size_t input) {
    if (flow_ != nullptr && !result_.key_mask) {
      for (const analysis::Conditions::Mask& mask : flow_->conditions().masks) {
        if (mask.input == input) {
          result_.key_mask = mask;
          return;
        }
      }
    }
    throw symbolic::Unsupported{"has scores that depend on an input other than one proven mask"};
  }

  double score(const TokenPair& pair, double product) {
    const std::int64_t query = pair.distance < 0 ? length_ - 1 : 0;
    const std::int64_t index = (pair.head * length_ + query) * length_ + query + pair.distance;
    const auto given = [&](symbolic::Evaluator::Element element) -> std::optional<double> {
      if (element.value == core_.product) {
        return element.index == index ? product : std::nan("");
      }
      if (element.value->as<symbolic::Input>() == nullptr || !result_.key_mask) {
        return std::nullopt;
      }
      const bool is_masked = element.index == query ? pair.masks_query : pair.masks_key;
      return is_masked ? result_.key_mask->off : result_.key_mask->on;
    };
    return layers_.evaluator().evaluate({core_.scores, index}, given);
  }

  void check_scale_and_mask(const TokenPair& pair) {
    const double bias = score(pair, 0);
    const auto is_as_expected = [&](const TokenPair& each, double product) {
      const double found = score(each, product);
      const double scaled = result_.scale * product;
      return each.masks_key || bias <= masked_score
                 ? found <= masked_score + std::abs(scaled)
                 : std::abs(found - bias - scaled) <=
                       1e-5 * (1 + std::abs(bias) + std::abs(scaled));
    };
    std::vector<TokenPair> cases = {pair};
    if (result_.key_mask && flow_->conditions().unmasked != analysis::Conditions::Unmasked::all) {
      cases.push_back({pair.head, pair.distance, true, true});
      if (pair.distance != 0) {
        cases.push_back({pair.head, pair.distance, false, true});
        cases.push_back({pair.head, pair.distance, true, false});
      }
    }
    for (const TokenPair& each : cases) {
      for (const double product : {0.0, 1.0, -large_product}) {
        if (!is_as_expected(each, product)) {
          throw symbolic::Unsupported{"does more to its scores than scale them and mask keys"};
        }
      }
    }
  }

  const Layers& layers_;
  const TokenFlow* flow_;
  const AttentionCore& core_;
  std::int64_t length_;
  bool depends_on_distance_{};
  Scores result_{};
};

}  // namespace

Scores read_scores(const Layers& layers, const analysis::TokenFlow* flow,
                   const AttentionCore& core) {
  return ScoreReader(layers, flow, core).run();
}

}  // namespace shapelane::fusion
