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
/// A cache of a fixed size has a lower default.
constexpr std::int64_t default_max_streams = 64;

/// The tokens for one run of a decoder. Each row has `count` tokens, after a cache of `past`
/// entries. At first, every token is masked.
struct TokenBatch {
  TokenBatch(std::size_t rows, std::int64_t cache_entries, std::int64_t token_count);

  /// Gives a row its tokens, which follow `cached` real entries. Those entries begin at the cache's
  /// entry `first`.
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

/// A decoder's graph, loaded on a provider.
class DecoderSession {
 public:
  DecoderSession(DecoderGraph graph, const SessionOptions& options);

  const DecoderGraph& graph() const { return graph_; }
  const Session& session() const { return session_; }

  /// Runs the tokens on a cache. `state` has a tensor for each state input.
  DecoderOutputs run(const TokenBatch& batch, Tensors state) const;

  /// Runs tokens on an empty cache. `sources` has the values of the inputs that are no cache.
  DecoderOutputs run_prompt(std::span<const std::int64_t> tokens, Tensors sources = {}) const;

  /// True if two rows of logits differ only by rounding.
  bool logits_agree(std::span<const float> actual, std::span<const float> expected) const;

 private:
  DecoderGraph graph_;
  std::optional<double> tolerance_;
  Session session_;
};

/// Adds the inputs that are made from tokens to `inputs`.
void add_token_inputs(const DecoderSignature& signature, const TokenBatch& batch, Tensors& inputs);

/// The options for one of a generator's sessions, which run each batch exactly as it is given. Only
/// the session that runs the steps writes a trace.
SessionOptions inner_options(SessionOptions options, bool runs_steps);

/// Whether the rows of a step may share a run. The verdict is `unsafe` if the user forbids that.
/// Unless the user does, an `unsafe` verdict is noted in the setup's diagnostics.
Verdict merging_verdict(const DecoderSetup& setup, const DecoderGraph& step);

/// The bytes that each token adds to a stream's cache, as far as the model declares them.
std::uint64_t cache_bytes_per_token(const DecoderSignature& step);

}  // namespace shapelane::generation
