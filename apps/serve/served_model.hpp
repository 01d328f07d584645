#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include <shapelane/plan.hpp>
#include <shapelane/session.hpp>

#include "requests/tokens.hpp"
#include "serve/signature.hpp"
#include "serve/tokenizer_pool.hpp"

namespace shapelane::serve {

enum class TextTask { embed, rerank };

/// How a served model answers `/v1/embeddings` or `/v1/rerank`.
struct TextModel {
  TextTask task;
  TokenInputs inputs;
  TensorInfo output;  ///< The session's output that holds each text's vector or score.
  std::shared_ptr<TokenizerPool> tokenizers{};  ///< Null if the model takes only token ids.
  std::string why_no_tokenizer{};
};

/// A loaded model, with the name, inputs and outputs that clients see (its `signature`). Tensor and
/// text requests share the session, so it may have an output `embedding` that `signature` omits.
struct ServedModel {
  Signature signature;
  Session session;
  std::optional<TextModel> text{};
  std::string why_no_text{};  ///< If `text` is unset, why the model can neither embed nor rerank.
};

/// A model to serve that is not loaded yet, so that the server can check all its models before it
/// loads any. The constructor works out the inputs and outputs that clients see, and whether the
/// model can also answer `/v1/embeddings` or `/v1/rerank`.
class CheckedModel {
 public:
  /// `name` is the name that clients use, and `plan` gives the session options. Throws `bad_setup`
  /// if the model cannot be served with them. `may_add_pooling` allows pooling to be added for
  /// `/v1/embeddings` although the options ask for none. It is added only if the model's folder has
  /// a `tokenizer.json` or `modules.json`, and the model's own outputs are still served as before.
  CheckedModel(std::string name, const Model& model, const Plan& plan, bool may_add_pooling);

  const std::string& name() const { return signature_.name; }

  /// Creates the session, warms it up for the shape profiles in the options, if there are any, and
  /// starts the tokenizer. A model that cannot take text is still served for tensor requests.
  ServedModel load() const;

 private:
  void prepare_for_text(bool may_add_pooling);
  ServedModel load_session() const;

  Model model_;
  SessionOptions options_;
  Signature signature_;
  std::filesystem::path folder_;   ///< The folder that holds the model's tokenizer.
  std::optional<TextModel> text_;  ///< It has no tokenizer yet.
  SessionOptions text_options_;    ///< The options that give the session `text_`'s output.
  std::string why_no_text_;
};

}  // namespace shapelane::serve
