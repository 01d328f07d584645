#include "graph/fusion/projections.hpp"

#include <algorithm>
#include <cmath>

namespace shapelane::fusion {
namespace {

/// The most steps between a linear layer and its heads, counted along every path.
constexpr int max_steps_to_heads = 128;

[[noreturn]] void fail_to_project() {
  throw symbolic::Unsupported{
      "has queries, keys or values that are not a linear layer's result, scaled or rotated"};
}

bool is_close(double a, double b) { return std::abs(a - b) <= 1e-6; }

void add_terms(const Layers& layers, Ref source, symbolic::Evaluator::Element element,
               double factor, Terms& terms) {
  using symbolic::Function;
  symbolic::Evaluator& evaluator = layers.evaluator();
  const Ref value = element.value;
  if (value == source) {
    terms.push_back({element.index, factor});
    return;
  }
  if (const auto moved = layers.varies(value) ? evaluator.moved_from(element) : std::nullopt) {
    add_terms(layers, source, *moved, factor, terms);
    return;
  }
  const auto* const step = value->as<symbolic::Elementwise>();
  if (step == nullptr || value->operands.size() != 2 || !layers.varies(value)) {
    fail_to_project();
  }
  const auto left = evaluator.broadcast_from(element, 0);
  const auto right = evaluator.broadcast_from(element, 1);
  const bool is_scaled = !layers.varies(left.value) || !layers.varies(right.value);
  if (step->function == Function::add || step->function == Function::subtract) {
    add_terms(layers, source, left, factor, terms);
    add_terms(layers, source, right, step->function == Function::add ? factor : -factor, terms);
  } else if (step->function == Function::multiply && is_scaled) {
    const bool is_left = layers.varies(left.value);
    add_terms(layers, source, is_left ? left : right,
              factor * evaluator.evaluate(is_left ? right : left), terms);
  } else if (step->function == Function::divide && is_scaled) {
    add_terms(layers, source, left, factor / evaluator.evaluate(right), terms);
  } else {
    fail_to_project();
  }
}

}  // namespace

Terms terms_of(const Layers& layers, symbolic::Evaluator::Element element, Ref source) {
  Terms terms;
  add_terms(layers, source, element, 1, terms);
  return terms;
}

Projection::Projection(const Layers& layers, Ref heads, const HeadSizes& sizes, bool is_transposed)
    : layers_(layers), heads_(heads), sizes_(sizes), is_transposed_(is_transposed) {
  find_source();
  find_columns_and_pairs();
  check_token(0, std::min<std::int64_t>(1, positions() - 1));
  check_token(sizes.batch - 1, positions() - 1);
}

Rotation Projection::rotation_at(std::int64_t position) const {
  const std::int64_t place = go_to(position);
  Rotation rotation;
  for (std::int64_t pair = 0; pair < pairs_; ++pair) {
    const auto [first, second] = channels_of(pair);
    const Terms terms = terms_at(0, place, second);
    rotation.cos.push_back(static_cast<float>(factor_of(terms, place, second)));
    rotation.sin.push_back(static_cast<float>(factor_of(terms, place, first)));
  }
  return rotation;
}

/// Moves along the batch or the tokens are refused here, because a few elements may not show them.
void Projection::find_source() {
  std::vector<symbolic::Expr> cut_axes;
  int steps = 0;
  for (std::vector<Ref> stack = {heads_}; !stack.empty();) {
    const Ref value = stack.back();
    stack.pop_back();
    if (const std::optional<Linear> linear = layers_.as_linear_rows(value)) {
      if (std::exchange(source_, value) != value && linear_.input != nullptr) {
        fail_to_project();
      }
      linear_ = *linear;
      continue;
    }
    if (const auto* const slice = value->as<symbolic::Slice>()) {
      cut_axes.push_back(value->operands[0]->dims[slice->axis]);
    } else if (const auto* const concat = value->as<symbolic::Concat>()) {
      cut_axes.push_back(value->dims[concat->axis]);
    }
    std::ranges::copy_if(value->operands, std::back_inserter(stack),
                         [&](Ref operand) { return layers_.varies(operand); });
    if (value->operands.empty() || ++steps > max_steps_to_heads) {
      fail_to_project();
    }
  }
  if (source_ == nullptr || std::ranges::any_of(cut_axes, [&](const symbolic::Expr& size) {
        return !size.constant() || size == linear_.input->dims[0] || size == linear_.input->dims[1];
      })) {
    fail_to_project();
  }
}

std::int64_t Projection::go_to(std::int64_t position) const {
  if (sizes_.steps == nullptr) {
    return position;
  }
  sizes_.steps->go_to(position);
  return 0;
}

/// `channel` counts through all the heads.
Terms Projection::terms_at(std::int64_t row, std::int64_t place, std::int64_t channel) const {
  const std::int64_t head = row * sizes_.heads + channel / sizes_.head_size;
  const std::int64_t within = channel % sizes_.head_size;
  const std::int64_t index = is_transposed_
                                 ? (head * sizes_.head_size + within) * sizes_.length + place
                                 : (head * sizes_.length + place) * sizes_.head_size + within;
  return terms_of(layers_, {heads_, index}, source_);
}

/// Position 0 is not rotated, so each channel's largest term there is its own column.
void Projection::find_columns_and_pairs() {
  const auto weight = [](const Term& term) { return std::abs(term.factor); };
  std::int64_t rotated = 0;
  go_to(0);
  for (std::int64_t channel = 0; channel < sizes_.heads * sizes_.head_size; ++channel) {
    const Terms terms = terms_at(0, 0, channel);
    const Term own = std::ranges::max(terms, {}, weight);
    columns_.push_back(own.index % linear_.columns);
    scale_ = channel == 0 ? own.factor : scale_;
    rotated += channel < sizes_.head_size && terms.size() > 1 ? 1 : 0;
  }
  pairs_ = rotated / 2;
  is_interleaved_ =
      pairs_ > 1 && std::ranges::count(terms_at(0, 0, 0), columns_[1], &Term::index) > 0;
}

void Projection::check_token(std::int64_t row, std::int64_t position) const {
  const Rotation rotation = rotation_at(position);
  const std::int64_t place = go_to(position);
  const std::int64_t token = row * sizes_.length + place;
  const auto require = [&](std::int64_t channel, double own, std::int64_t partner, double other) {
    const Terms terms = terms_at(row, place, channel);
    const auto is_expected = [&](const Term& term) {
      const auto is_of = [&](std::int64_t each) {
        return term.index == token * linear_.columns + columns_[static_cast<std::size_t>(each)];
      };
      return is_of(channel) || is_of(partner);
    };
    if (!std::ranges::all_of(terms, is_expected) ||
        !is_close(factor_of(terms, token, channel), own) ||
        !is_close(factor_of(terms, token, partner), other)) {
      fail_to_project();
    }
  };
  for (std::int64_t start = 0; start < std::ssize(columns_); start += sizes_.head_size) {
    for (std::size_t pair = 0; pair < rotation.cos.size(); ++pair) {
      const auto [first, second] = channels_of(static_cast<std::int64_t>(pair));
      require(start + first, rotation.cos[pair], start + second, -rotation.sin[pair]);
      require(start + second, rotation.cos[pair], start + first, rotation.sin[pair]);
    }
    for (std::int64_t channel = start + 2 * pairs_; channel < start + sizes_.head_size; ++channel) {
      require(channel, 1, channel, 1);
    }
  }
}

std::pair<std::int64_t, std::int64_t> Projection::channels_of(std::int64_t pair) const {
  return is_interleaved_ ? std::pair(2 * pair, 2 * pair + 1) : std::pair(pair, pair + pairs_);
}

/// The factor, apart from the scale, with which a token's `channel` enters the terms.
double Projection::factor_of(const Terms& terms, std::int64_t token, std::int64_t channel) const {
  const std::int64_t index = token * linear_.columns + columns_[static_cast<std::size_t>(channel)];
  double sum = 0;
  for (const Term& term : terms) {
    sum += term.index == index ? term.factor : 0;
  }
  return sum / scale_;
}

}  // namespace shapelane::fusion
