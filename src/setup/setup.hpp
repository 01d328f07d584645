#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <shapelane/detail/pooled_model.hpp>
#include <shapelane/model.hpp>
#include <shapelane/options.hpp>

#include "base/diagnostics.hpp"
#include "graph/analysis/analysis.hpp"
#include "graph/dataflow.hpp"
#include "graph/passes/row_layout.hpp"
#include "model/model.hpp"
#include "shapes/bounds.hpp"

namespace shapelane {

/// A model that is rewritten to run on one row of tokens, which holds several requests.
struct PackedModel {
  Model model;
  passes::RowLayout layout;
  std::vector<std::string> unfused{};  ///< See `passes::PackedGraph`.
};

/// One entry of `SessionOptions::state`, as positions in the model's inputs and outputs.
struct StatePair {
  std::size_t input;
  std::size_t output;
};

/// A model with its session options, and what checking those options has found. `check_setup` fills
/// it in, and it is constant from then on. Code that needs only a part of it takes only that part.
/// A *label* is a dimension's name, or `input:axis` for an unnamed axis.
struct Setup {
  Setup(const Model& source, SessionOptions given, Diagnostics& sink)
      : model(introspection::apply_pooling(source, given)),
        options(std::move(given)),
        diagnostics(sink),
        dataflow(model.impl().ir) {}

  /// Returns `bounds` or, if there are no profiles, the bounds that the model itself declares.
  std::vector<Bounds> bounds_or_declared() const {
    ErrorList none;
    return bounds.empty() ? std::vector{match_profile({}, model, none)} : bounds;
  }

  /// True if one run of the model may answer several requests.
  bool merges() const { return !batched.empty() || is_packed_row; }
  bool is_state_output(std::size_t output) const {
    return std::ranges::count(state, output, &StatePair::output) > 0;
  }
  bool proves_merging() const { return !batched.empty() && merging.verdict == Verdict::proven; }
  bool proves_padding() const { return !padded.empty() && padding.verdict == Verdict::proven; }

  Model model;  ///< Includes the pooling that the options ask for.
  SessionOptions options;
  /// Receives the warnings and notes of the session, which owns it.
  Diagnostics& diagnostics;
  Dataflow dataflow;
  std::vector<StatePair> state;
  std::vector<Bounds> bounds;     ///< One entry for each profile.
  std::set<std::string> padded;   ///< The labels of the axes that may be padded.
  std::set<std::string> batched;  ///< The labels of the axes that requests are merged along.
  /// This is unset for a compiled folder without its ONNX file.
  std::optional<analysis::Analysis> analysis;
  Finding merging;  ///< Whether the graph proves merging safe.
  Finding padding;  ///< Whether the graph proves padding safe.
  /// The user's bucket sizes for each label, in ascending order.
  std::map<std::string, std::vector<std::int64_t>> buckets;
  /// A model for each length of row that `pack` and `pack_buckets` ask for, from the shortest up.
  /// A ragged model depends on the device, and is not here.
  std::vector<PackedModel> packed;
  Finding packing;       ///< Whether the model can be packed. Only `pack` fills this in.
  bool is_packed_row{};  ///< True if `model` is one of another setup's packed models.
  /// Null unless that model is ragged, and so already uses the fused operators.
  const passes::RowLayout* ragged_layout{};
};

}  // namespace shapelane
