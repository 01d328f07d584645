#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "graph/fusion/attention.hpp"
#include "graph/fusion/fuser.hpp"

namespace shapelane::fusion {

/// Writes the nodes and the tables of each attention. Layers share the tables that are equal.
class AttentionNodes {
 public:
  /// `fuser` must outlive this.
  explicit AttentionNodes(Fuser& fuser) : fuser_(fuser) {}

  /// Writes a whole attention. `sequences` are the inputs of `fused::attention` from `starts` to
  /// `key_mask`. Only rotary positions read `positions`.
  void write(const Attention& attention, Ref result, Names sequences = {"", "", ""},
             const std::string& positions = "");

  /// Writes one product that gives these projections side by side.
  std::string project(std::initializer_list<const Projection*> projections);
  /// The inputs `cos` and `sin`, whose names are empty if nothing is rotated.
  Names rotary_tables(const Projection& queries);
  /// The input `distance_bias`, whose name is empty if `bias` is.
  std::string bias_table(const std::vector<float>& bias, std::int64_t heads);

 private:
  Fuser& fuser_;
  std::vector<std::pair<Rotation, Names>> rotary_tables_;  ///< By the last position's rotation.
  std::map<std::vector<float>, std::string> bias_tables_;
};

}  // namespace shapelane::fusion
