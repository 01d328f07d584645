#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include <shapelane/profile.hpp>

#include "generate/decoder.hpp"
#include "generate/prompt_runner.hpp"

/// The implementations of `Decoder`, among which `open_decoder` chooses.
namespace shapelane::generation {

/// Keeps no cache, and runs all of a stream's tokens for each new token.
std::unique_ptr<Decoder> open_cacheless_decoder(const DecoderSetup& setup);

/// Feeds the cache that each step gives to the next step, so the cache's shape grows. The model
/// must have a step's graph.
std::unique_ptr<Decoder> open_growing_decoder(const DecoderSetup& setup,
                                              std::unique_ptr<PromptRunner> prompts);

/// Keeps a float16 cache on the GPU, and runs on the fused operators. Returns null if the provider
/// has none, and the reason if the model does not allow that. The model must have a step's graph.
std::variant<std::unique_ptr<Decoder>, std::string> open_paged_decoder(const DecoderSetup& setup);

/// Writes each step's entries into a cache of a fixed size, so the runs have at most three shapes.
/// If the model does not allow that, returns the reason. The model must have a step's graph.
std::variant<std::unique_ptr<Decoder>, std::string> open_fixed_decoder(const DecoderSetup& setup);

}  // namespace shapelane::generation
