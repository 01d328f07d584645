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

/// A loaded model, with the name and signature under which it is served. One session answers on all
/// routes, so it may have the output `embedding` although the signature does not.
struct ServedModel {
  Signature signature;
  Session session;
  std::optional<TextModel> text{};
  std::string why_no_text{};
};

/// A model to serve that is not loaded yet, so that the server can check all its models before it
/// loads any. The constructor works out the inputs and outputs that clients see, and whether the
/// model can also answer `/v1/embeddings` or `/v1/rerank`.
class CheckedModel {
 public:
  /// `name` is the name that clients use, and `plan` gives the session options. If
  /// `may_add_pooling` is true and the model's folder has a `tokenizer.json` or `modules.json`,
  /// pooling is added for `/v1/embeddings` even if the options ask for none, unless that would
  /// change how the model's own outputs are served. Throws `bad_setup` if the model cannot be
  /// served with these options.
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
  std::filesystem::path folder_;   ///< Where the tokenizer and the settings are.
  std::optional<TextModel> text_;  ///< It has no tokenizer yet.
  SessionOptions text_options_;    ///< The options that give the session `text_`'s output.
  std::string why_no_text_;
};

}  // namespace shapelane::serve
