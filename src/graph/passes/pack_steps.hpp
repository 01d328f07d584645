#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/constants.hpp"
#include "graph/ir.hpp"

namespace shapelane::passes {

/// The names of a decoder's inputs and of its logits. A name is empty if there is no such input.
struct StepNames {
  std::string ids;
  std::string mask{};
  std::string positions{};
  std::string cache_positions{};
  std::string token_types{};
  std::string source_mask{};
  std::string logits{};  ///< The output of [batch, vocabulary].
};

/// The inputs of a `PackedSteps` graph, in their order. A *slot* is one of the row's streams.
enum class StepInput : std::uint8_t {
  ids,           ///< int64 [tokens, 1]
  positions,     ///< int32 [tokens]
  entries,       ///< int32 [tokens]: where each token goes in the cache, or -1 if it is unused.
  slots,         ///< int32 [tokens]
  pages,         ///< int32 [slots, pages]: the pages of each stream's own tokens.
  source_ends,   ///< int32 [tokens]: the position of the encoder's last token.
  source_pages,  ///< int32 [slots, pages]: the pages of the encoder's tokens.
  last_tokens,   ///< int32 [slots]: the token after which each slot's next token is chosen.
  sampling,      ///< This and the next two are the inputs of `fused::sample`.
  seeds,
  suppressed,
  cache,  ///< float16 [entries, `cache_width`], which the graph writes to.
};

/// A decoder that runs any number of steps at once, on a KV cache that it updates in place.
struct PackedSteps {
  /// One of the original's inputs that holds an encoder's keys or values, of [1, heads, tokens,
  /// head size]. The caller copies each token's heads into the cache, from this column on.
  struct Source {
    std::string input;
    std::int64_t column;
  };

  /// Its first output has each slot's next token, or -1 if the logits are not usable. Any further
  /// outputs are probes, which hold a NaN if float16 overflowed.
  ir::Model model;
  std::int64_t vocabulary{};
  std::int64_t cache_width{};
  std::vector<Source> sources{};
  std::vector<std::string> unfused{};  ///< A clause for each product or norm that is not fused.
};

/// Rewrites the graph of a float32 decoder's step, in the operators of fused_operators.hpp, for
/// streams of up to `positions` tokens. Each token of a row is one step of the original, so a row
/// may hold a whole prompt. Throws an `analysis::Obstacle` if that is not possible.
PackedSteps pack_steps(const ir::Model& step, ir::ConstantReader& reader, const StepNames& names,
                       std::int64_t positions);

/// The part of `pack_steps` that makes a graph for one new token in each row. Nothing is masked,
/// and the positions follow from the cache's size, so only the ids and the caches remain as inputs.
/// Its dimensions are named `batch`, `past` and `source`.
ir::Model specialize_step(ir::Model step, const StepNames& names);

}  // namespace shapelane::passes
