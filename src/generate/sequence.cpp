#include "generate/sequence.hpp"

#include <algorithm>
#include <exception>
#include <limits>

namespace shapelane::generation {
namespace {

std::optional<std::int64_t> forced_next(const Sequence& sequence) {
  const std::size_t index = sequence.answer().size();
  return index < sequence.forced_tokens.size() && sequence.forced_tokens[index] >= 0
             ? std::optional(sequence.forced_tokens[index])
             : std::nullopt;
}

}  // namespace

bool Sequence::has_stopped() const {
  return !answer().empty() && std::ranges::count(stop_tokens, tokens.back()) > 0;
}

std::vector<std::int64_t> Sequence::suppressed_next(std::int64_t vocabulary) const {
  std::vector<std::int64_t> all = suppressed_tokens;
  if (answer().size() == forced_tokens.size()) {
    all.insert(all.end(), suppressed_first_tokens.begin(), suppressed_first_tokens.end());
  }
  std::erase_if(all, [&](std::int64_t token) { return token < 0 || token >= vocabulary; });
  return all;
}

void Sequence::append_sampled(std::int64_t token) {
  tokens.push_back(forced_next(*this).value_or(token));
}

void Sequence::append_token(std::span<float> logits) {
  for (const std::int64_t token : suppressed_next(std::ssize(logits))) {
    logits[static_cast<std::size_t>(token)] = -std::numeric_limits<float>::infinity();
  }
  try {
    append_sampled(forced_next(*this) ? 0 : sample(logits, sampling, answer().size()));
  } catch (const std::exception&) {
    failure = Failure::current();
  }
}

}  // namespace shapelane::generation
