#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <variant>
#include <vector>

#include <shapelane/session.hpp>

#include "requests/tokenizer.hpp"
#include "serve/http.hpp"
#include "serve/served_model.hpp"

namespace shapelane::serve {

/// What a request to `/v1/embeddings` or `/v1/rerank` gives the model: texts, or their tokens.
using TextInput = std::variant<TextBatch, std::vector<Tokens>>;

std::size_t text_count(const TextInput& input);

/// Tokenizes the texts of one request to `/v1/embeddings` or `/v1/rerank`, runs the model on them,
/// and gathers their embeddings or scores. Create it with `std::make_shared`, and call `start`.
///
/// Each text is submitted separately to the session, which batches it with other clients' texts of
/// similar length. The texts may not all fit in the session's queue, so they are submitted in
/// *rounds* of at most 256, each after the previous round has ended. A text that the full queue
/// refuses is submitted again in the next round. If the queue refuses a whole round, the inference
/// fails with `busy`.
class TextInference final : public Inference, public std::enable_shared_from_this<TextInference> {
 public:
  /// The names of the two tensors that `get` returns: a float32 matrix with each text's embedding
  /// or score as one row, and an int64 scalar that counts the tokens of all the texts.
  static constexpr const char* rows = "rows";
  static constexpr const char* token_count = "token_count";

  /// `session` and `model` must outlive this object. For `priority`, 1 is the most urgent, and 0
  /// comes last. This object holds `reservation` until it is destroyed, so that the texts count
  /// toward the server's memory limit for that long.
  TextInference(const Session& session, const TextModel& model, std::uint64_t priority,
                std::shared_ptr<void> reservation);

  /// Starts the work without blocking. Call this once. Unless `input` is already tokenized, the
  /// model must have a tokenizer.
  void start(TextInput input);

  bool has_ended() const override { return has_ended_; }
  Tensors get() const override;
  /// If any text has not started to run, ends the whole inference with `cancelled` and returns
  /// true.
  bool cancel() override;
  void abandon() override;
  void on_done(std::function<void()> callback) override;

 private:
  void tokenize(Tokenizer& tokenizer, const TextBatch& batch);
  void run(std::vector<Tokens> tokens);
  void submit_round();
  void on_text_done(std::size_t text, const Pending& ended);
  void store_row(std::size_t text, const Tensor& output);
  /// Does nothing if the inference has already ended. A null `error` means success.
  void end(std::exception_ptr error);
  template <class Step>
  void end_on_error(const Step& step);
  /// The request's field that holds the texts.
  const char* field() const { return model_.task == TextTask::embed ? "input" : "documents"; }

  const Session& session_;
  const TextModel& model_;
  RunOptions options_;
  std::shared_ptr<void> reservation_;

  std::mutex mutex_;                  ///< Guards the fields below, until the inference ends.
  std::vector<Tokens> tokens_;        ///< Empty until the texts are tokenized.
  std::vector<std::size_t> waiting_;  ///< The indices of the unsubmitted texts. The last is next.
  std::vector<Pending> round_;
  std::size_t answered_in_round_{};
  std::size_t refused_in_round_{};
  Tensor rows_;
  std::exception_ptr error_;
  std::function<void()> callback_;
  std::atomic<bool> has_ended_{};
};

}  // namespace shapelane::serve
