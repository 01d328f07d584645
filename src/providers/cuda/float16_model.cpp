#include "providers/cuda/float16_model.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "graph/fused_operators.hpp"
#include "graph/passes/fuse_transformer.hpp"
#include "graph/passes/passes.hpp"
#include "graph/passes/to_float16.hpp"
#include "model/rewrite.hpp"
#include "providers/cuda/kernel_state.hpp"

namespace shapelane::cuda {
namespace {

constexpr std::size_t max_unfused_notes = 8;

/// Text such as `53 Conv, 49 Relu`.
std::string tally(const std::vector<std::string>& operators) {
  std::map<std::string, int> counts;
  for (const std::string& op : operators) {
    ++counts[printable(op)];
  }
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [op, count] : counts) {
    parts.push_back(fmt::format("{} {}", count, op));
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

/// Runs `fuse_transformer`, and notes what it left to ONNX Runtime.
std::optional<ir::Model> fuse_and_note(const ir::Model& graph, ir::ConstantReader& reader,
                                       Diagnostics& diagnostics) {
  std::optional<passes::FusedGraph> fused = passes::fuse_transformer(graph, reader);
  if (!fused) {
    if (has_ort_attention(graph.graph)) {
      diagnostics.note(
          "not fused: outside ragged rows, the fused operators need attention that has no mask, "
          "bias or rotary positions");
    }
    return std::nullopt;
  }
  for (std::size_t i = 0; i < std::min(fused->unfused.size(), max_unfused_notes); ++i) {
    diagnostics.note("not fused: " + fused->unfused[i]);
  }
  if (fused->unfused.size() > max_unfused_notes) {
    diagnostics.note(
        fmt::format("not fused: {} more nodes", fused->unfused.size() - max_unfused_notes));
  }
  return std::move(fused->model);
}

}  // namespace

std::optional<Float16Model> convert_to_float16(const Model& model, bool may_fuse,
                                               Diagnostics& diagnostics) {
  const ir::Model& original = model.impl().ir;
  const auto quantizes = [](const ir::Node* node) { return node->op.ends_with("uantizeLinear"); };
  if (std::ranges::any_of(ir::all_nodes(original), quantizes)) {
    diagnostics.note("nothing is converted to float16, because the model is quantized");
    return std::nullopt;
  }
  ir::Model graph = original.functions.empty() ? original : passes::inline_functions(original);
  const auto apply = [&](const Pass& pass) {
    if (std::optional<ir::Model> changed = try_pass(pass, model, graph)) {
      graph = std::move(*changed);
    }
  };
  // The fusion relies on constants, which a request could replace through an optional input.
  if (may_fuse && std::ranges::none_of(model.inputs(), &TensorInfo::optional)) {
    apply(passes::fold_shapes);
    apply(passes::hoist_gather);
    apply([&](const ir::Model& source, ir::ConstantReader& reader) {
      return fuse_and_note(source, reader, diagnostics);
    });
  }
  apply(passes::prepare_for_cuda);
  apply(passes::fold_batch_norms);
  passes::Float16Graph result;
  apply([&](const ir::Model& source, ir::ConstantReader& reader) {
    result = passes::to_float16(source, reader);
    return std::optional(std::move(result.model));
  });

  std::vector<std::string> in_float32;
  for (const auto& [reason, operators] : result.kept) {
    diagnostics.note(fmt::format("in float32: {}, because {}", tally(operators), reason));
    in_float32.insert(in_float32.end(), operators.begin(), operators.end());
  }
  for (const ir::Node& node : graph.graph.nodes) {
    if (node.domain == fused::domain) {
      result.converted.push_back("fused " + node.op);
    }
  }
  if (result.converted.empty()) {
    return std::nullopt;
  }
  return Float16Model{with_extended_graph(model, graph),
                      fmt::format("float16 in {}{}", tally(result.converted),
                                  in_float32.empty() ? "" : "; float32 in " + tally(in_float32))};
}

}  // namespace shapelane::cuda
