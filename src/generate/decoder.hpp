#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include <shapelane/generator.hpp>

#include "base/diagnostics.hpp"
#include "generate/generative_model.hpp"
#include "generate/sequence.hpp"

namespace shapelane::generation {

using Sequences = std::span<Sequence* const>;

/// Runs a text generation model, and stores the KV cache of each running sequence (one request's
/// prompt and the tokens generated so far). Call `start` for a sequence, `step` until it is
/// finished, and then `release`. Only tokens cross this interface, so an implementation decides
/// where the caches live and where sampling happens. One thread makes all the calls, except that
/// any thread may call `context_length` and `report`.
class Decoder {
 public:
  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  /// The most tokens that a sequence's cache can hold, if there is a limit.
  virtual std::optional<std::int64_t> context_length() const = 0;

  /// True if these sequences could run together within the limits on memory and on the number of
  /// sequences, even after each has generated up to `spare_tokens` more tokens.
  virtual bool has_room_for(Sequences sequences, std::int64_t spare_tokens) const = 0;

  /// Gives the sequence a KV cache. Some implementations also run the prefill here, and may append
  /// the first generated token. Throws if the model fails.
  virtual void start(Sequence& sequence) = 0;

  /// Advances at least one sequence by a token or by a chunk of its prompt, or sets its `failure`.
  /// `running` has every sequence between `start` and `release`. If this throws, they all fail.
  virtual void step(Sequences running) = 0;

  /// Frees the sequence's cache, if it has one.
  virtual void release(const Sequence& sequence) = 0;

  virtual Report report() const = 0;
};

/// The model and the options that a decoder is made from. The references must outlive the decoder.
struct DecoderSetup {
  const GenerativeModel& model;
  const SessionOptions& session;
  const GeneratorOptions& options;
  Diagnostics& diagnostics;
};

/// The limit that the options or the model put on a sequence's tokens, if any.
inline std::optional<std::int64_t> context_length_of(const DecoderSetup& setup) {
  return setup.options.context_length ? setup.options.context_length
                                      : setup.model.config.decoder_positions;
}

/// Checks the options, loads the model, and chooses the kind of cache that suits the provider.
std::unique_ptr<Decoder> open_decoder(const DecoderSetup& setup);

}  // namespace shapelane::generation
