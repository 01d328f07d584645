#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <shapelane/tensor.hpp>

#include "base/failure.hpp"
#include "kernels/sampler.hpp"

namespace shapelane::generation {

/// The tokens of one stream, and the rules for choosing more. It holds no KV cache: a `Decoder` can
/// always rebuild that from the tokens.
struct Sequence {
  std::int64_t length() const { return std::ssize(tokens); }
  std::span<const std::int64_t> answer() const { return std::span(tokens).subspan(prompt_length); }

  /// True if the answer ends with a stop token.
  bool has_stopped() const;

  /// Appends the token that the rules choose from `logits`, or sets `failure`. Overwrites `logits`.
  void append_token(std::span<float> logits);

  /// For a decoder that samples by itself, these give the tokens that it must not choose next, and
  /// append its choice unless another token is forced.
  std::vector<std::int64_t> suppressed_next(std::int64_t vocabulary) const;
  void append_sampled(std::int64_t token);

  Tensors source;                    ///< The encoder's inputs.
  std::vector<std::int64_t> tokens;  ///< The decoder's prompt, and then the answer so far.
  std::size_t prompt_length{};
  std::int64_t max_tokens{};
  bool is_cut_by_context{};  ///< True if `max_tokens` is all that the context has room for.
  kernels::Sampling sampling;
  std::vector<std::int64_t> stop_tokens;
  std::vector<std::int64_t> suppressed_tokens;
  /// These are suppressed only for the first token after `forced_tokens`.
  std::vector<std::int64_t> suppressed_first_tokens;
  std::vector<std::int64_t> forced_tokens;  ///< A negative entry forces nothing.
  /// The bytes of the state that comes from the encoder. It is known once the prompt has run.
  std::uint64_t source_bytes{};
  std::optional<Failure> failure;
};

}  // namespace shapelane::generation
