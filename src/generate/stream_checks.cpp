#include "generate/stream_checks.hpp"

#include <algorithm>
#include <cmath>
#include <random>
#include <string_view>
#include <vector>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "model/model.hpp"
#include "session/request_checks.hpp"
#include "tensor/numeric.hpp"

namespace shapelane::generation {
namespace {

/// Ends a stream for which neither the user nor the model gives any limit.
constexpr std::int64_t default_max_tokens = 1024;

using Tokens = std::vector<std::int64_t>;

[[noreturn]] void refuse_stream(std::string_view what, std::string_view hint = {}) {
  fail(ErrorCode::bad_input, what, hint);
}

void check_tokens(const GenerativeModel& model, std::string_view subject, const Tokens& tokens,
                  std::int64_t lowest = 0) {
  for (const std::int64_t token : tokens) {
    if (token < lowest || token >= model.vocabulary.value_or(INT64_MAX)) {
      refuse_stream(fmt::format(
          "{} has the token {}, but the model's tokens are from 0 {}", subject, token,
          model.vocabulary ? fmt::format("to {}", *model.vocabulary - 1) : std::string("up")));
    }
  }
}

Tokens tokens_of(const Tensor& tensor) {
  const std::span<const std::int64_t> values = tensor.values<std::int64_t>();
  return {values.begin(), values.end()};
}

/// The tokens of `input_ids` that the request's mask keeps.
Tokens read_prompt(const Tensors& inputs) {
  const Tensor& ids = inputs.at("input_ids");
  const auto beside_ids = [&](const char* name, const Tokens& fallback) {
    const auto given = inputs.find(name);
    if (given != inputs.end() && given->second.shape() != ids.shape()) {
      refuse_stream(fmt::format("input {} has the shape {}, but 'input_ids' has {}", quote(name),
                                describe(given->second.shape()), describe(ids.shape())));
    }
    return given == inputs.end() ? fallback : tokens_of(given->second);
  };
  const Tokens mask = beside_ids("attention_mask", Tokens(ids.size(), 1));
  const Tokens positions = beside_ids("position_ids", {});
  Tokens prompt;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    if (mask[i] == 0) {
      continue;
    }
    if (!positions.empty() && positions[i] != std::ssize(prompt)) {
      refuse_stream("input 'position_ids' does not count the prompt's tokens from 0",
                    "leave it out");
    }
    prompt.push_back(ids.values<std::int64_t>()[i]);
  }
  return prompt;
}

void read_encoder_request(const GenerativeModel& model, const Tensors& inputs, Sequence& sequence) {
  sequence.source = inputs;
  if (const auto prompt = sequence.source.extract(decoder_prompt_input)) {
    sequence.tokens = tokens_of(prompt.mapped());
  } else if (model.config.decoder_start_token) {
    sequence.tokens = {*model.config.decoder_start_token};
  } else {
    refuse_stream("the model's folder states no 'decoder_start_token_id'",
                  "keep generation_config.json beside the model, or give 'decoder_input_ids'");
  }
  const auto ids = inputs.find("input_ids");
  if (ids == inputs.end()) {
    return;
  }
  const auto length = static_cast<std::int64_t>(ids->second.size());
  if (length == 0) {
    refuse_stream("the prompt has no tokens");
  }
  if (const auto most = model.config.encoder_positions; most && length > *most) {
    refuse_stream(
        fmt::format("the prompt has {} tokens, but the model takes at most {}", length, *most));
  }
  const std::vector<TensorInfo>& declared = model.request_signature.inputs();
  if (const auto mask = index_of(declared, "attention_mask")) {
    sequence.source.try_emplace("attention_mask", ones(declared[*mask].type, ids->second.shape()));
  }
}

kernels::Sampling read_sampling(const StreamOptions& options) {
  const bool truncates = options.top_k || options.top_p;
  kernels::Sampling sampling{.temperature = options.temperature.value_or(truncates ? 1 : 0),
                             .top_k = options.top_k.value_or(INT64_MAX),
                             .top_p = options.top_p.value_or(1),
                             .seed = options.seed.value_or(0)};
  if (!(sampling.temperature >= 0 && std::isfinite(sampling.temperature))) {
    refuse_stream(
        fmt::format("temperature is {}, but must be a number from 0 up", sampling.temperature));
  }
  if (sampling.top_k < 1) {
    refuse_stream(fmt::format("top_k is {}, but must be at least 1", sampling.top_k));
  }
  if (!(sampling.top_p > 0 && sampling.top_p <= 1)) {
    refuse_stream(fmt::format("top_p is {}, but must be above 0 and at most 1", sampling.top_p));
  }
  if (!options.seed && sampling.temperature > 0) {
    std::random_device entropy;
    sampling.seed = std::uniform_int_distribution<std::uint64_t>()(entropy);
  }
  return sampling;
}

void set_max_tokens(const GenerationConfig& config, std::optional<std::int64_t> context_length,
                    const StreamOptions& options, Sequence& sequence) {
  const std::int64_t prompt = sequence.length();
  if (prompt == 0) {
    refuse_stream("the prompt has no tokens");
  }
  if (context_length && prompt > *context_length) {
    const bool is_models = context_length == config.decoder_positions;
    refuse_stream(fmt::format("the prompt has {} tokens, but the {} takes at most {}", prompt,
                              is_models ? "model" : "generator", *context_length),
                  is_models ? "" : "raise its context length");
  }
  std::optional<std::int64_t> wanted =
      options.max_tokens ? options.max_tokens : config.max_new_tokens;
  if (!wanted && config.max_length > prompt) {
    wanted = config.max_length.value_or(0) - prompt;
  }
  if (wanted.value_or(1) < 1) {
    refuse_stream(fmt::format("max_tokens is {}, but must be at least 1", wanted.value_or(1)));
  }
  // The decoder never reads the answer's last token, so that token needs no position.
  const std::int64_t room =
      context_length ? *context_length - prompt + 1 : wanted.value_or(default_max_tokens);
  sequence.max_tokens = std::min(wanted.value_or(room), room);
  sequence.is_cut_by_context = sequence.max_tokens != wanted;
}

/// The config counts positions from the start of the decoder's prompt, and not of the answer.
Tokens forced_by(const GenerationConfig& config, const Sequence& sequence) {
  Tokens forced;
  for (const auto& [position, token] : config.forced_tokens) {
    if (position >= sequence.length() && position - sequence.length() < sequence.max_tokens) {
      forced.resize(static_cast<std::size_t>(position - sequence.length()), -1);
      forced.push_back(token);
    }
  }
  return forced;
}

}  // namespace

Sequence make_sequence(const GenerativeModel& model, std::optional<std::int64_t> context_length,
                       const Tensors& inputs, const StreamOptions& options) {
  check_inputs(model.request_signature, {}, inputs);
  const GenerationConfig& config = model.config;
  Sequence sequence;
  if (model.is_encoder_decoder) {
    read_encoder_request(model, inputs, sequence);
  } else {
    sequence.tokens = read_prompt(inputs);
  }
  sequence.prompt_length = sequence.tokens.size();
  set_max_tokens(config, context_length, options, sequence);
  check_tokens(model, "the prompt", sequence.tokens);
  check_tokens(model, "stop_tokens", options.stop_tokens.value_or(Tokens()));
  check_tokens(model, "suppressed_tokens", options.suppressed_tokens.value_or(Tokens()));
  check_tokens(model, "forced_tokens", options.forced_tokens.value_or(Tokens()), -1);
  sequence.sampling = read_sampling(options);
  sequence.stop_tokens = options.stop_tokens.value_or(config.stop_tokens);
  sequence.suppressed_tokens = options.suppressed_tokens.value_or(config.suppressed_tokens);
  if (!options.suppressed_tokens) {
    sequence.suppressed_first_tokens = config.suppressed_first_tokens;
  }
  sequence.forced_tokens = options.forced_tokens.value_or(forced_by(config, sequence));
  return sequence;
}

}  // namespace shapelane::generation
