#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <shapelane/model.hpp>

#include "graph/constants.hpp"
#include "graph/ir.hpp"

namespace shapelane {

using Pass = std::function<std::optional<ir::Model>(const ir::Model&, ir::ConstantReader&)>;

/// Runs an optional pass on `graph`, whose weights are those of `model`. Returns nothing if the
/// pass changes nothing or cannot analyse the graph.
std::optional<ir::Model> try_pass(const Pass& pass, const Model& model, const ir::Model& graph);

/// Serializes `graph`, a rewritten copy of `model`'s graph, into a model in memory. `feed_names`
/// has the name in `graph` of each of `model`'s inputs.
Model with_graph(const Model& model, const ir::Model& graph, std::vector<std::string> feed_names);

/// Serializes `graph`, which adds nodes and outputs to `model`'s graph, into a model that takes the
/// place of `model` in a session. Unlike the result of `with_graph`, it keeps `model`'s path.
Model with_extended_graph(const Model& model, const ir::Model& graph);

/// Runs `pass` and serializes its result with `with_extended_graph`. Returns `model` itself if
/// the pass changes nothing or cannot analyse the graph.
Model with_optional_pass(const Model& model, const Pass& pass);

/// The same graph and files as `model`, marked as derived from a model whose inputs have these
/// names here.
Model with_feed_names(const Model& model, std::vector<std::string> feed_names);

/// A copy of `model`, in memory, whose inputs are declared as `inputs`. That list must be the
/// model's own, with only names, shapes or `optional` changed. Clearing `optional` drops an input's
/// default value, and clearing the name turns that default into a constant. A request that was
/// validated against `model` can run on the copy. Declared shapes that do not hold for these
/// inputs are dropped.
Model with_inputs(const Model& model, const std::vector<TensorInfo>& inputs);

/// A copy of `model` whose outputs are `outputs`. An output whose type is `undefined` is declared
/// by name only, and ONNX Runtime infers its type and shape.
Model with_outputs(const Model& model, const std::vector<TensorInfo>& outputs);

/// Serializes `model` without its weights, and with `fingerprint` in its metadata. This outline is
/// enough to validate options and requests, and to look up the model's compiled forms.
std::string make_outline(const Model& model, std::string_view fingerprint);

}  // namespace shapelane
