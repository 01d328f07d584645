#include "generate/decoder.hpp"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>
#include <variant>

#include <shapelane/detail/introspection.hpp>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "generate/decoders.hpp"
#include "options/session_options.hpp"
#include "session/executor_traits.hpp"

namespace shapelane::generation {
namespace {

/// The others describe a request's shapes or outputs, which the generator decides by itself.
constexpr auto applicable_session_options = std::to_array<std::string_view>(
    {"providers", "no_batch", "queue_limit", "tolerance", "strict", "custom_op_libraries",
     "trace_file", "cache_folder", "cache_limit", "no_cache", "precision"});

void check_options(const DecoderSetup& setup) {
  ErrorList errors;
  const auto is_set = [&](auto field) {
    if constexpr (const auto& value = setup.session.*field; requires { value.empty(); }) {
      return !value.empty();
    } else {
      return static_cast<bool>(value);
    }
  };
  for (const SessionOption& option : session_option_table) {
    if (std::visit(is_set, option.field) &&
        std::ranges::count(applicable_session_options, option.name) == 0) {
      errors.add(fmt::format("the option {} does not apply to generation", quote(option.name)),
                 "a generator chooses its own shapes, which max_streams and context_length limit");
    }
  }
  const GeneratorOptions& options = setup.options;
  for (const auto& [name, value] : {std::pair("max_streams", options.max_streams),
                                    std::pair("context_length", options.context_length)}) {
    if (value.value_or(1) < 1) {
      errors.add(fmt::format("{} is {}, but must be at least 1", name, value.value_or(1)));
    }
  }
  if (const auto most = setup.model.config.decoder_positions;
      most && options.context_length > most) {
    errors.add(fmt::format("context_length is {}, but the model takes at most {} tokens",
                           options.context_length.value_or(0), *most));
  }
  errors.raise();
}

bool prepares_for_shapes(const Provider& provider) {
  using enum ProviderTraits::ShapeHandling;
  const ProviderTraits::ShapeHandling shapes = introspection::traits_of(provider).shapes;
  return shapes == static_shapes || shapes == engine_profiles;
}

}  // namespace

std::unique_ptr<Decoder> open_decoder(const DecoderSetup& setup) {
  check_options(setup);
  if (!setup.model.step) {
    setup.diagnostics.warn(fmt::format(
        "no KV cache was found, so each token costs a run on all the tokens before it: {}\n"
        "  export the model with a task that ends in -with-past",
        setup.model.why_no_cache));
    return open_cacheless_decoder(setup);
  }
  if (setup.session.precision == Precision::fp16) {
    auto paged = open_paged_decoder(setup);
    if (const auto* const reason = std::get_if<std::string>(&paged)) {
      setup.diagnostics.warn("the KV cache is copied to the GPU for every step, because " +
                             *reason);
    } else if (auto& decoder = std::get<std::unique_ptr<Decoder>>(paged)) {
      return std::move(decoder);
    }
  }
  std::unique_ptr<PromptRunner> prompts;
  if (setup.session.providers.empty() || !prepares_for_shapes(setup.session.providers.front())) {
    // Only a session knows which provider works. One that compiles for each shape has not yet
    // compiled anything, so little is lost if the session is then replaced.
    prompts = std::make_unique<PromptRunner>(setup);
    if (executor_traits(prompts->decoder().session()).new_shapes !=
        ExecutorTraits::NewShapes::compiled) {
      return open_growing_decoder(setup, std::move(prompts));
    }
  }
  auto fixed = open_fixed_decoder(setup);
  if (auto* const decoder = std::get_if<std::unique_ptr<Decoder>>(&fixed)) {
    return std::move(*decoder);
  }
  setup.diagnostics.warn(
      "the device must prepare for each length of a stream, because the KV cache cannot have a "
      "fixed size: " +
      std::get<std::string>(fixed));
  return open_growing_decoder(setup,
                              prompts ? std::move(prompts) : std::make_unique<PromptRunner>(setup));
}

}  // namespace shapelane::generation
