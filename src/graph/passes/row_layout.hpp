#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "graph/analysis/conditions.hpp"

namespace shapelane::passes {

/// An int32 input of a packed model that says where the sequences lie in the row. The tokens after
/// the last sequence are sequences of one token, and unused slots repeat slot 0. Compiled folders
/// store these numbers.
enum class RowIndex : std::uint8_t {
  // These have one element for each token.
  positions,  ///< The token's position in its sequence.
  starts,     ///< The first token of the token's sequence.
  next,       ///< The following token of the sequence or, for its last token, that token itself.
  slots,      ///< The slot of the token's sequence.
  // These have one element for each slot.
  first_tokens,
  last_tokens,
  ends,  ///< For each token, the token after the last of its sequence.
};

constexpr bool is_by_slot(RowIndex index) {
  return index == RowIndex::first_tokens || index == RowIndex::last_tokens;
}

/// Says how requests enter a packed model, and where their answers lie in its outputs.
///
/// The packed model's inputs are the original's required inputs, each as [1, tokens, ...], and then
/// `indices`. Its outputs are `outputs`, and then some small *probes*. A NaN or an infinity can
/// cross from one sequence to another, because it survives a weight of zero. A probe then holds one
/// too.
struct RowLayout {
  /// Where an output has one result for each sequence, a row has one slot for this many tokens.
  static constexpr std::int64_t tokens_per_slot = 4;

  /// One of the original model's outputs.
  struct Output {
    std::size_t index;  ///< Its position among the original's outputs.
    bool by_token;      ///< True for [1, tokens, ...], and false for [slots, ...].
  };

  std::int64_t tokens{};
  std::int64_t slots{};     ///< The most sequences that a row holds.
  std::int64_t shortest{};  ///< The range of sequence lengths that may be packed.
  std::int64_t longest{};
  std::vector<std::size_t> inputs{};  ///< The position of each among the original's inputs.
  std::vector<RowIndex> indices{};
  std::vector<Output> outputs{};
  analysis::Conditions conditions{};  ///< A request that does not meet these is not packed.
  /// True if the model takes any number of tokens and of slots, as the dynamic dimensions `tokens`
  /// and `slots`. The fields of those names then give the size of a full row.
  bool is_ragged{};
};

}  // namespace shapelane::passes
