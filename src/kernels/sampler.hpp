#pragma once

#include <cstdint>
#include <span>

namespace shapelane::kernels {

/// How a token is drawn from logits. The defaults choose the most likely token.
struct Sampling {
  double temperature{};
  std::int64_t top_k{INT64_MAX};
  double top_p{1};
  std::uint64_t seed{};
};

/// Draws the token at `index` in a stream's answer. The result depends only on the arguments, so a
/// stream has no random state that a batch could disturb. Throws `failed` if a logit is NaN, or if
/// every logit is minus infinity.
std::int64_t sample(std::span<const float> logits, const Sampling& sampling, std::uint64_t index);

}  // namespace shapelane::kernels
