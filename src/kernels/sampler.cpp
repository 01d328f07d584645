#include "kernels/sampler.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <numeric>
#include <vector>

#include "base/errors.hpp"
#include "kernels/noise.hpp"

namespace shapelane::kernels {
namespace {

using Candidates = std::vector<std::size_t>;

std::size_t most_likely(std::span<const float> logits) {
  float highest = -std::numeric_limits<float>::infinity();
  std::size_t best = logits.size();
  for (std::size_t token = 0; token < logits.size(); ++token) {
    if (!(logits[token] <= highest)) {
      if (std::isnan(logits[token])) {
        fail(ErrorCode::failed, "the model gave logits that are NaN");
      }
      highest = logits[token];
      best = token;
    }
  }
  if (best == logits.size()) {
    fail(ErrorCode::failed, "every token is suppressed or has a logit of minus infinity");
  }
  return best;
}

/// The tokens that `top_k` and then `top_p` leave.
Candidates truncate(std::span<const float> logits, const Sampling& sampling, float highest) {
  const auto is_likelier = [&](std::size_t a, std::size_t b) {
    return logits[a] != logits[b] ? logits[a] > logits[b] : a < b;
  };
  Candidates tokens(logits.size());
  std::iota(tokens.begin(), tokens.end(), std::size_t{});
  if (sampling.top_k < std::ssize(tokens)) {
    std::ranges::nth_element(tokens, tokens.begin() + sampling.top_k, is_likelier);
    tokens.resize(static_cast<std::size_t>(sampling.top_k));
  }
  if (sampling.top_p >= 1) {
    return tokens;
  }
  std::vector<double> weights(logits.size());
  double total = 0;
  for (const std::size_t token : tokens) {
    total += weights[token] = std::exp((logits[token] - highest) / sampling.temperature);
  }
  // Tokens below this weight sum to less than the tail that is cut, so they need no sorting.
  const double least = (1 - sampling.top_p) * total / static_cast<double>(tokens.size());
  std::erase_if(tokens, [&](std::size_t token) { return weights[token] < least; });
  std::ranges::sort(tokens, is_likelier);
  std::size_t kept = 0;
  for (double sum = 0; kept < tokens.size() && sum < sampling.top_p * total; ++kept) {
    sum += weights[tokens[kept]];
  }
  tokens.resize(kept);
  return tokens;
}

}  // namespace

std::int64_t sample(std::span<const float> logits, const Sampling& sampling, std::uint64_t index) {
  std::size_t best = most_likely(logits);
  const float highest = logits[best];
  if (sampling.temperature == 0 || std::isinf(highest)) {
    return static_cast<std::int64_t>(best);
  }
  // The Gumbel-max trick gives each token its own noise. The rounding that differs between batches
  // then matters only if the best two scores nearly tie. With one draw from the cumulative
  // distribution, it would matter at the boundary between any two tokens.
  const std::uint64_t key = noise_key(sampling.seed, index);
  double best_score = -std::numeric_limits<double>::infinity();
  for (const std::size_t token : truncate(logits, sampling, highest)) {
    const double score = (logits[token] - highest) / sampling.temperature -
                         std::log(-std::log(uniform_noise(key, token)));
    if (score > best_score) {
      best_score = score;
      best = token;
    }
  }
  return static_cast<std::int64_t>(best);
}

}  // namespace shapelane::kernels
