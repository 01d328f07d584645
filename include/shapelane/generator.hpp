#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include <shapelane/byte_size.hpp>
#include <shapelane/export.hpp>
#include <shapelane/options.hpp>
#include <shapelane/pending.hpp>
#include <shapelane/report.hpp>
#include <shapelane/tensor.hpp>

namespace shapelane {

/// Limits how much a `Generator` runs at once. Every field is optional. A *stream* is the
/// generation for one request. The KV cache has a fixed size on a provider that compiles for each
/// input shape, if the model allows that.
struct GeneratorOptions {
  /// The memory for the KV caches of all running streams. The default is 2 GiB. While it is full,
  /// new streams wait. A single stream runs even if it exceeds the budget.
  std::optional<ByteSize> memory_budget{};
  /// The most streams that run at once. The default is 64, or 8 with a fixed-size cache.
  std::optional<std::int64_t> max_streams{};
  /// The most tokens that the decoder reads in one stream, including the prompt. The default is the
  /// model's own limit, but at most 1,024 with a fixed-size cache.
  std::optional<std::int64_t> context_length{};
};

/// How one stream chooses its tokens, and when it ends. Every field is optional. Decoding is greedy
/// unless `temperature`, `top_k` or `top_p` is set. The lists of tokens and `max_tokens` default to
/// what the model's `generation_config.json` says.
struct StreamOptions {
  /// The most tokens to generate. A stream also ends when it fills the context.
  std::optional<std::int64_t> max_tokens{};
  /// Divides the logits before sampling. The default is 1, and 0 means greedy decoding.
  std::optional<double> temperature{};
  /// Samples only from this many of the most likely tokens.
  std::optional<std::int64_t> top_k{};
  /// Samples only from the fewest most likely tokens whose probabilities sum to at least this.
  std::optional<double> top_p{};
  /// The same seed and request give the same tokens, whatever else runs. The default is random.
  std::optional<std::uint64_t> seed{};
  /// The stream ends after any of these tokens, which is then the last token of the answer.
  std::optional<std::vector<std::int64_t>> stop_tokens{};
  /// These tokens are never chosen, unless they are forced.
  std::optional<std::vector<std::int64_t>> suppressed_tokens{};
  /// The answer starts with these tokens. An entry of -1 leaves that token to the model.
  std::optional<std::vector<std::int64_t>> forced_tokens{};
  /// Receives each new token, on the generator's thread. Returning false makes that token the last.
  /// An exception fails this stream alone. The callback blocks every stream, so it should be short.
  /// It may submit streams, but must not wait for one.
  std::function<bool(std::int64_t token)> on_token{};
};

/// Generates tokens from Optimum's export of a decoder or an encoder-decoder, with a KV cache and
/// continuous batching. A *stream* is the generation for one request. A generator is thread-safe.
///
/// A request holds `input_ids` of shape [1, n] or, for an encoder-decoder, the encoder's inputs.
/// The answer holds `tokens`: int64 [1, n], the new tokens only. docs/generation.md has the
/// details.
class SHAPELANE_API Generator {
 public:
  /// `model` is the export's folder, one of its ONNX files, or a `.json` plan, which is a saved
  /// model path with session options. Throws `bad_setup` for a session option that does not apply
  /// to generation, such as a shape profile.
  explicit Generator(const std::filesystem::path& model, const SessionOptions& session = {},
                     const GeneratorOptions& options = {});

  Generator(Generator&& other) noexcept;
  Generator& operator=(Generator&& other) noexcept;
  /// Calls `close`, and so waits for the streams as `close` does.
  ~Generator();

  /// Runs one stream to its end, in the same batches as any other streams.
  Tensors generate(Tensors inputs, StreamOptions options = {}) const;

  /// Queues a stream, and blocks only while the queue is full. Every failure is reported through
  /// the result. `Pending::abandon` stops the stream before its next step. Do not change or free
  /// the memory of the inputs until the stream has ended.
  Pending submit(Tensors inputs, StreamOptions options = {}) const;

  /// Waits for the submitted streams to end. Later streams fail with `closed`. When called on this
  /// generator's own thread, as from `on_token`, `close` returns without waiting.
  void close();

  /// `requests` counts streams, and `executions` counts the runs of the decoder.
  Report report() const;

 private:
  friend struct GeneratorAccess;
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace shapelane
