#include "serve/served_model.hpp"

#include <algorithm>
#include <system_error>
#include <utility>
#include <vector>

#include <shapelane/detail/introspection.hpp>
#include <shapelane/detail/pooled_model.hpp>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "requests/tokenizer.hpp"
#include "tensor/elements.hpp"

namespace shapelane::serve {
namespace {

constexpr const char* embedding_name = "embedding";

bool asks_for_pooling(const SessionOptions& options) { return options.pool || options.normalize; }

Signature signature_for(std::string name, const Model& model, SessionOptions options) {
  const Model pooled = introspection::apply_pooling(model, options);
  return {std::move(name), pooled, options};
}

bool has_text_settings(const std::filesystem::path& folder) {
  std::error_code absent;
  return std::filesystem::exists(folder / "tokenizer.json", absent) ||
         std::filesystem::exists(folder / "modules.json", absent);
}

/// True if the output has one number for each row, as a cross-encoder's has.
bool is_one_score(const TensorInfo& output) {
  const std::vector<Dimension> shape = output.shape.value_or(std::vector<Dimension>());
  return is_float(output.type) && (shape.size() == 1 || (shape.size() == 2 && shape[1].size == 1));
}

bool verdicts_differ(const Inspection& after, const Inspection& before) {
  return after.merging.verdict != before.merging.verdict ||
         after.padding.verdict != before.padding.verdict;
}

}  // namespace

CheckedModel::CheckedModel(std::string name, const Model& model, const Plan& plan,
                           bool may_add_pooling)
    : model_(model),
      options_(plan.options),
      signature_(signature_for(std::move(name), model, plan.options)),
      folder_(tokenizer_folder_of(model, plan.original)) {
  try {
    prepare_for_text(may_add_pooling && has_text_settings(folder_));
  } catch (const Error& error) {
    why_no_text_ = error.what();
  }
}

ServedModel CheckedModel::load() const {
  ServedModel served = load_session();
  // Without profiles, the shapes to warm up are unknown.
  if (!options_.profiles.empty()) {
    const std::vector<std::string> outputs = names_of(signature_.outputs);
    introspection::warm_up(served.session, outputs);
    if (served.text && outputs != std::vector{served.text->output.name}) {
      introspection::warm_up(served.session, {served.text->output.name});
    }
  }
  if (served.text) {
    try {
      served.text->tokenizers = std::make_shared<TokenizerPool>(folder_);
    } catch (const Error& error) {
      served.text->why_no_tokenizer = error.what();
    }
  }
  return served;
}

/// Throws the reason if the model can neither rerank nor embed.
void CheckedModel::prepare_for_text(bool may_add_pooling) {
  if (!options_.state.empty()) {
    fail(ErrorCode::bad_setup, "it has state, which only tensor requests can use");
  }
  const TokenInputs inputs(model_);
  const std::vector<TensorInfo>& outputs = signature_.outputs;
  text_options_ = options_;
  if (!asks_for_pooling(options_) && !outputs.empty() && is_one_score(outputs.front())) {
    text_ = {TextTask::rerank, inputs, outputs.front()};
    return;
  }
  // The session batches only requests for the outputs that its options name.
  text_options_.outputs = names_of(outputs);
  if (std::ranges::count(outputs, embedding_name, &TensorInfo::name) == 0) {
    text_options_.outputs.emplace_back(embedding_name);
  }
  if (!asks_for_pooling(options_)) {
    constexpr const char* hint = "for an embedding model, give --pool";
    if (!may_add_pooling) {
      fail(ErrorCode::bad_setup, "it does not give one score, and is served without pooling", hint);
    }
    text_options_.pool = Pooling::automatic;
    if (std::ranges::count(model_.outputs(), embedding_name, &TensorInfo::name) > 0 ||
        verdicts_differ(inspect(model_, text_options_), inspect(model_, options_))) {
      fail(ErrorCode::bad_setup, "pooling would change how its own outputs are served", hint);
    }
  }
  const Model pooled = introspection::apply_pooling(model_, text_options_);
  text_ = {TextTask::embed, inputs,
           *std::ranges::find(pooled.outputs(), embedding_name, &TensorInfo::name)};
}

ServedModel CheckedModel::load_session() const {
  if (!text_) {
    return {signature_, Session(model_, options_), std::nullopt, why_no_text_};
  }
  try {
    return {signature_, Session(model_, text_options_), text_};
  } catch (const Error& error) {
    if (asks_for_pooling(text_options_) == asks_for_pooling(options_)) {
      throw;
    }
    // A provider may refuse the pooling's operators, which the user did not ask for.
    return {signature_, Session(model_, options_), std::nullopt, error.what()};
  }
}

}  // namespace shapelane::serve
