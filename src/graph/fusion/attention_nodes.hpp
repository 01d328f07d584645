#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "graph/fusion/attention.hpp"
#include "graph/fusion/fuser.hpp"

namespace shapelane::fusion {

/// Adds the fused nodes for attention to a graph that is being rewritten, along with the constant
/// tables that they read: rotary cosines and sines, and relative position biases. Layers share
/// equal tables. Each string that is passed or returned is a tensor's name.
class AttentionNodes {
 public:
  /// `fuser` must outlive this.
  explicit AttentionNodes(Fuser& fuser) : fuser_(fuser) {}

  /// Adds the QKV projection, the rotary embedding if there is one, and the attention that computes
  /// `result`. `sequences` names the attention's optional inputs `starts` and `ends` (the bounds of
  /// each token's sequence) and `key_mask`. Only the rotary embedding reads `positions`.
  void write(const Attention& attention, Ref result, Names sequences = {"", "", ""},
             const std::string& positions = "");

  /// Adds one matrix product that computes these projections, concatenated along the last axis.
  std::string project(std::initializer_list<const Projection*> projections);
  /// Returns the tables `cos` and `sin`, or two empty names if there is no rotary embedding.
  Names rotary_tables(const Projection& queries);
  /// Returns a table that holds `bias` as [heads, distances], or an empty name if `bias` is empty.
  std::string bias_table(const std::vector<float>& bias, std::int64_t heads);

 private:
  Fuser& fuser_;
  std::vector<std::pair<Rotation, Names>> rotary_tables_;  ///< By the last position's rotation.
  std::map<std::vector<float>, std::string> bias_tables_;
};

}  // namespace shapelane::fusion
