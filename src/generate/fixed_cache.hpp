#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <shapelane/profile.hpp>

#include "generate/decoder_session.hpp"

namespace shapelane::generation {

/// Rewrites a decoding step's graph to output only the new keys and values, instead of the whole
/// cache. Returns nothing unless every input that is kept between steps is a KV cache that the
/// graph extends with `Concat`.
std::optional<DecoderGraph> with_fixed_cache(const DecoderGraph& step);

/// A preallocated KV cache in host memory, for providers that must compile each input shape. Each
/// *row* belongs to one sequence, and each *entry* in it holds one token's keys and values. A row
/// fills from its start, and the attention mask hides its unused entries.
///
/// The class also runs the decoder on the cache, with only three shapes: a chunk of one row's
/// prompt, a decoding step for one row, and a decoding step for all rows.
class FixedCache {
 public:
  /// `signature` is that of a graph from `with_fixed_cache`, and must outlive the cache.
  FixedCache(const DecoderSignature& signature, std::size_t rows, std::int64_t context_length);

  std::size_t rows() const { return cached_.size(); }

  /// The input shapes for the provider to compile: one profile for prefill, and one for decoding.
  std::vector<Profile> profiles() const;

  /// Adds the entries for `tokens` to a row, and returns the number of runs that this took.
  std::uint64_t prefill(const DecoderSession& session, std::size_t row,
                        std::span<const std::int64_t> tokens);

  /// The input token of each row in a decoding step. A row without a token is idle.
  using StepTokens = std::span<const std::optional<std::int64_t>>;

  /// Runs one decoding step. Pass one token to run only the row `first`, or a token for every row
  /// with a `first` of 0. The cache does not change until `keep_step` is called.
  DecoderOutputs run_step(const DecoderSession& session, std::size_t first,
                          StepTokens tokens) const;

  /// Appends the entries that `run_step` gave for the same rows and tokens.
  void keep_step(const DecoderOutputs& outputs, std::size_t first, StepTokens tokens);

  /// Empties a row. The entries are zeroed, because a mask does not hide NaN.
  void clear(std::size_t row);

 private:
  /// The cache's inputs for the row `first` alone if `count` is 1, and otherwise for all rows.
  Tensors inputs(std::size_t first, std::size_t count) const;
  /// Appends the first `count` entries that `outputs` has for its row `from` to the row `to`.
  void append(const DecoderOutputs& outputs, std::size_t from, std::size_t to, std::int64_t count);

  const DecoderSignature& signature_;
  /// The number of entries in a row. The token at the context's last position needs no entry.
  std::int64_t capacity_;
  std::int64_t chunk_;  ///< The tokens in each run of a prompt.
  Tensors tensors_;
  std::vector<std::int64_t> cached_;  ///< The entries that each row has filled.
};

}  // namespace shapelane::generation
