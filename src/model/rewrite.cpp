#include "model/rewrite.hpp"

#include "base/text.hpp"
#include "graph/onnx_writer.hpp"
#include "graph/passes/passes.hpp"
#include "graph/symbolic/expr.hpp"
#include "model/model.hpp"
#include "onnx/fields.hpp"
#include "onnx/wire.hpp"

namespace shapelane {
namespace {

using wire::encode;

/// Returns `message` with the bytes of each field that has this number replaced by `change(bytes)`.
template <class Change>
std::string replace(std::string_view message, std::uint64_t number, const Change& change) {
  std::string result;
  wire::for_each(message, [&](const wire::Field& field) {
    if (field.number == number) {
      result += encode(number, change(field.bytes));
    } else {
      result += field.whole;
    }
  });
  return result;
}

std::string strip_tensor(std::string_view tensor) {
  return encode(onnx::tensor::name, wire::bytes_at(tensor, onnx::tensor::name));
}

std::string strip_graph(std::string_view graph);

std::string strip_node(std::string_view node) {
  return replace(node, onnx::node::attribute, [](std::string_view attribute) {
    // An outline needs no attributes except subgraphs.
    const std::optional<wire::Field> body = wire::find(attribute, onnx::attribute::graph);
    return body ? encode(onnx::attribute::graph, strip_graph(body->bytes)) : "";
  });
}

std::string strip_graph(std::string_view graph) {
  const auto strip_sparse = [](std::string_view sparse) {
    return encode(onnx::sparse_tensor::values,
                  strip_tensor(wire::bytes_at(sparse, onnx::sparse_tensor::values)));
  };
  std::string result = replace(graph, onnx::graph::initializer, strip_tensor);
  result = replace(result, onnx::graph::sparse_initializer, strip_sparse);
  return replace(result, onnx::graph::node, strip_node);
}

bool is_kept_in_outline(std::string_view metadata_entry) {
  const std::string_view key = wire::bytes_at(metadata_entry, onnx::entry::key);
  return key == pooling_key || key.starts_with(length_mask_key_prefix);
}

}  // namespace

std::optional<ir::Model> try_pass(const Pass& pass, const Model& model, const ir::Model& graph) {
  ir::ConstantReader reader = constant_reader(model);
  try {
    return pass(graph, reader);
  } catch (const std::logic_error&) {
    return std::nullopt;  // The graph is not valid, and ONNX Runtime will say why.
  } catch (const wire::Malformed&) {
    return std::nullopt;  // The same holds for a damaged attribute or constant.
  } catch (const symbolic::Unsupported&) {
    return std::nullopt;  // The graph's symbolic shapes are too large to analyse.
  }
}

Model with_graph(const Model& model, const ir::Model& graph, std::vector<std::string> feed_names) {
  const Model::Impl& source = model.impl();
  return Model::Impl::parse(ir::write_onnx(graph), {.weights_folder = source.weights_folder,
                                                    .display_name = source.display_name,
                                                    .runs_in_turns = source.runs_in_turns,
                                                    .feed_names = std::move(feed_names),
                                                    .onnx_file = source.onnx_file,
                                                    .external_files = source.external_files});
}

Model with_extended_graph(const Model& model, const ir::Model& graph) {
  Model::Impl extended = with_graph(model, graph, {}).impl();
  extended.file = model.file();
  extended.extends_file = true;
  return Model::Impl::wrap(std::move(extended));
}

Model with_optional_pass(const Model& model, const Pass& pass) {
  const std::optional<ir::Model> changed = try_pass(pass, model, model.impl().ir);
  return changed ? with_extended_graph(model, *changed) : model;
}

Model with_feed_names(const Model& model, std::vector<std::string> feed_names) {
  Model::Impl copy = model.impl();
  copy.feed_names = std::move(feed_names);
  return Model::Impl::wrap(std::move(copy));
}

Model with_inputs(const Model& model, const std::vector<TensorInfo>& inputs) {
  ir::Model changed = model.impl().ir;
  ir::Graph& graph = changed.graph;
  std::erase_if(graph.initializers, [&](const ir::Constant& initializer) {
    const std::optional<std::size_t> index = index_of(model.inputs(), initializer.name);
    return index && !inputs[*index].optional;
  });
  std::vector<ir::Node> aliases;
  for (ir::ValueInfo& declared : graph.inputs) {
    const std::optional<std::size_t> index = index_of(model.inputs(), declared.name);
    if (!index) {
      continue;
    }
    // An Identity node connects the new name to the nodes that read the old name. ONNX Runtime
    // removes the node.
    if (const std::string& name = inputs[*index].name; !name.empty() && name != declared.name) {
      aliases.push_back({"Identity", {name}, {declared.name}});
    }
    // Sequences and optional types have wrappers that a `TensorInfo` cannot express.
    if (declared.is_tensor) {
      declared = {inputs[*index]};
    }
  }
  std::erase_if(graph.inputs, [](const ir::ValueInfo& input) { return input.name.empty(); });
  graph.nodes.insert(graph.nodes.begin(), aliases.begin(), aliases.end());
  return with_graph(model, try_pass(passes::drop_wrong_shapes, model, changed).value_or(changed),
                    names_of(inputs));
}

Model with_outputs(const Model& model, const std::vector<TensorInfo>& outputs) {
  ir::Model changed = model.impl().ir;
  changed.graph.outputs.clear();
  for (const TensorInfo& output : outputs) {
    changed.graph.outputs.push_back({output});
  }
  return with_graph(model, changed, {});
}

std::string make_outline(const Model& model, std::string_view fingerprint) {
  // If the graph field is repeated, only the last value counts, and only that value has been
  // validated.
  std::string bytes = encode(onnx::model::graph,
                             strip_graph(wire::bytes_at(model.impl().bytes, onnx::model::graph)));
  wire::for_each(model.impl().bytes, [&](const wire::Field& field) {
    if (field.number == onnx::model::functions) {
      bytes += encode(field.number, replace(field.bytes, onnx::function::node, strip_node));
    } else if (field.number == onnx::model::ir_version ||
               field.number == onnx::model::opset_import ||
               (field.number == onnx::model::metadata && is_kept_in_outline(field.bytes))) {
      bytes += field.whole;
    }
  });
  return bytes + encode(onnx::model::metadata, encode(onnx::entry::key, outline_metadata_key) +
                                                   encode(onnx::entry::value, fingerprint));
}

}  // namespace shapelane
