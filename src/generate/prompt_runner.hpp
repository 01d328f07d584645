#pragma once

#include <memory>
#include <optional>

#include "generate/decoder_session.hpp"

namespace shapelane::generation {

/// Runs a sequence's prefill: the encoder if there is one, and then the decoder on all the
/// sequence's tokens.
class PromptRunner {
 public:
  explicit PromptRunner(const DecoderSetup& setup);

  /// The session that runs prompts. If the model has only one decoder graph, this session runs the
  /// decoding steps too.
  const DecoderSession& decoder() const { return decoder_; }

  /// Returns the request's inputs together with the encoder's outputs.
  Tensors encode(const Sequence& sequence) const;

  /// Runs the sequence's tokens, given the result of `encode`. Returns the logits, and the KV cache
  /// and other state for the first decoding step, under the names of that step's inputs.
  DecoderOutputs run(const Sequence& sequence, const Tensors& encoded) const;

  /// Adds the execution statistics, node counts, warnings and notes of the prompt's session and the
  /// encoder's session to a report.
  void add_to(Report& report) const;
  /// Returns the report of `step`, the session that runs the decoding steps, with this runner's
  /// sessions added as in `add_to`. If `step` is `decoder()`, it is counted only once.
  Report report_with(const DecoderSession& step) const;

 private:
  const GenerativeModel& model_;
  std::optional<Session> encoder_;
  DecoderSession decoder_;
};

/// Adds the execution statistics (labelled with `name`), node counts, warnings, notes and device
/// error of `part` to `report`. Also adds a warning if the two reports name different providers.
void add_report_of(const char* name, const Report& part, Report& report);

}  // namespace shapelane::generation
