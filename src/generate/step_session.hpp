#pragma once

#include <deque>
#include <memory>
#include <string>
#include <variant>

#include "generate/decoder.hpp"
#include "generate/step_row.hpp"
#include "session/selection.hpp"

namespace shapelane::generation {

/// Runs prefill and decoding on a GPU, with a decoder that is rewritten to use float16 fused
/// operators, a paged KV cache and on-device sampling. Each run takes a *row*: the new tokens of
/// several sequences, laid end to end and padded to one of a few sizes, each of which has a CUDA
/// graph. One thread makes all the calls, except that any thread may call `report`.
class StepSession {
 public:
  /// Rewrites and loads the decoder. Returns null if the provider has no fused operators. Returns
  /// the reason if the GPU, the model or the options rule them out, or if loading fails. Invalid
  /// options throw, and so does a failed load with the option `strict`. `setup`'s references must
  /// outlive the session.
  static std::variant<std::unique_ptr<StepSession>, std::string> open(const DecoderSetup& setup);

  /// Use `open` instead. `packed` is the rewritten decoder, and `candidates` are the providers to
  /// try.
  StepSession(const DecoderSetup& setup, const passes::PackedSteps& packed, std::int64_t positions,
              std::span<const Candidate> candidates);

  PagedCache& cache() { return cache_; }
  const PagedCache& cache() const { return cache_; }
  /// The original decoder's inputs for cross-attention keys and values, with their cache columns.
  std::span<const passes::PackedSteps::Source> sources() const { return sources_; }
  /// The most tokens that a sequence may have.
  std::int64_t positions() const { return positions_; }
  /// The limits on one run, such as its number of tokens and of sequences (`slots`).
  const StepRow::Sizes& full_row() const { return rows_.front().sizes(); }

  /// Runs the given tokens of each sequence, which must fit `full_row()` together, and writes their
  /// keys and values to the cache. Returns each sequence's next token, or -1 if float16 overflowed
  /// or its logits cannot be sampled.
  std::vector<std::int32_t> run(std::span<const StepRow::Part> parts);

  Report report() const;

 private:
  std::int64_t positions_;
  passes::RowLayout layout_;
  std::vector<passes::PackedSteps::Source> sources_;
  Setup setup_;
  Selection selection_;
  PagedCache cache_;
  std::deque<StepRow> rows_;  ///< One for each row size, from the longest to the shortest.
};

}  // namespace shapelane::generation
