#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <shapelane/session.hpp>

#include "generate/decoder.hpp"

namespace shapelane::generation {

constexpr ByteSize default_memory_budget = ByteSize::gib(2);
/// The default limit on concurrent sequences. A fixed-size KV cache has a lower default.
constexpr std::int64_t default_max_streams = 64;

/// The token IDs, positions and attention mask for one run of a decoder. Each row of the batch is
/// one sequence, with `count` new tokens after a KV cache that is padded to `past` entries. At
/// first, everything is masked.
struct TokenBatch {
  TokenBatch(std::size_t rows, std::int64_t cache_entries, std::int64_t token_count);

  /// Gives a row its new tokens, at the positions from `cached` on. Unmasks those tokens, and the
  /// `cached` cache entries that start at index `first`.
  void set_row(std::size_t row, std::span<const std::int64_t> tokens, std::int64_t cached,
               std::int64_t first);

  std::int64_t past;
  std::int64_t count;
  Tensor ids;
  Tensor positions;
  Tensor mask;
};

/// The outputs of one run of a decoder.
struct DecoderOutputs {
  std::span<float> logits_of(std::size_t row);

  Tensor logits;  ///< float32 [rows, vocabulary]
  Tensors state;
};

/// A decoder's graph, loaded on an execution provider. It keeps nothing between runs: the caller
/// passes in the state, which is the KV cache and any inputs that come from an encoder.
class DecoderSession {
 public:
  DecoderSession(DecoderGraph graph, const SessionOptions& options);

  const DecoderGraph& graph() const { return graph_; }
  const Session& session() const { return session_; }

  /// Runs a batch of tokens, and returns the logits of each row's last position and the graph's
  /// other outputs. `state` has a tensor for each input that is not made from the tokens.
  DecoderOutputs run(const TokenBatch& batch, Tensors state) const;

  /// Runs one sequence's tokens on an empty KV cache. `sources` has the inputs that are neither
  /// made from the tokens nor part of the cache, such as an encoder's output.
  DecoderOutputs run_prompt(std::span<const std::int64_t> tokens, Tensors sources = {}) const;

  /// True if two vectors of logits agree within the `tolerance` option or, by default, within the
  /// rounding error of the session's precision.
  bool logits_agree(std::span<const float> actual, std::span<const float> expected) const;

 private:
  DecoderGraph graph_;
  std::optional<double> tolerance_;
  Session session_;
};

/// Adds the inputs that are made from tokens to `inputs`.
void add_token_inputs(const DecoderSignature& signature, const TokenBatch& batch, Tensors& inputs);

/// The options for one of a generator's sessions, which run each batch exactly as it is given.
/// `runs_steps` is true for the session that runs the decoding steps, which alone writes a trace.
SessionOptions inner_options(SessionOptions options, bool runs_steps);

/// Says whether several sequences may be batched in one run of the decoding graph `step`. The
/// verdict is `unsafe` if the user has set `no_batch`. Any other `unsafe` verdict is explained in a
/// note in `setup.diagnostics`.
Verdict merging_verdict(const DecoderSetup& setup, const DecoderGraph& step);

/// The bytes that each token adds to a sequence's KV cache, as far as the model declares them.
std::uint64_t cache_bytes_per_token(const DecoderSignature& step);

}  // namespace shapelane::generation
