#include "core/rewrite.hpp"

#include "core/model.hpp"
#include "support/onnx_fields.hpp"
#include "support/text.hpp"
#include "support/wire.hpp"

namespace shapelane {
namespace {

using wire::encode;

std::string encode_declaration(const TensorInfo& info) {
  std::string tensor = encode(onnx::type::element, static_cast<std::uint64_t>(info.type));
  if (info.shape) {
    std::string shape;
    for (const Dimension& axis : *info.shape) {
      const std::string size =
          axis.size ? encode(onnx::dimension::value, static_cast<std::uint64_t>(*axis.size))
          : axis.name.empty() ? ""
                              : encode(onnx::dimension::param, axis.name);
      shape += encode(onnx::shape::dimension, size);
    }
    tensor += encode(onnx::type::shape, shape);
  }
  return encode(onnx::value_info::name, info.name) +
         encode(onnx::value_info::type, encode(onnx::type::tensor, tensor));
}

/// A new name reaches the old one's readers through a node that ONNX Runtime then removes.
std::string encode_alias(const std::string& from, const std::string& to) {
  return encode(onnx::node::input, from) + encode(onnx::node::output, to) +
         encode(onnx::node::op_type, "Identity");
}

std::string rewrite_graph(std::string_view graph, const Model& model,
                          const std::vector<TensorInfo>& inputs) {
  std::string result;
  result.reserve(graph.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].name.empty() && inputs[i].name != model.inputs()[i].name) {
      result += encode(onnx::graph::node, encode_alias(inputs[i].name, model.inputs()[i].name));
    }
  }
  wire::for_each(graph, [&](const wire::Field& field) {
    if (field.number == onnx::graph::input) {
      const auto index =
          index_of(model.inputs(), wire::bytes_at(field.bytes, onnx::value_info::name));
      // Sequences and optional types have wrappers that `encode_declaration` does not write.
      if (index &&
          wire::find(wire::bytes_at(field.bytes, onnx::value_info::type), onnx::type::tensor)) {
        result += inputs[*index].name.empty()
                      ? ""
                      : encode(onnx::graph::input, encode_declaration(inputs[*index]));
        return;
      }
    } else if (field.number == onnx::graph::initializer) {
      const auto index = index_of(model.inputs(), wire::bytes_at(field.bytes, onnx::tensor::name));
      if (index && !inputs[*index].optional) {
        return;
      }
    }
    result += field.whole;
  });
  return result;
}

/// `message` with each field that has this number replaced by what `change` makes of its bytes.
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
    // Of the attributes, only subgraphs are ever read.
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

}  // namespace

Model with_inputs(const Model& model, const std::vector<TensorInfo>& inputs) {
  const auto rewrite = [&](std::string_view graph) { return rewrite_graph(graph, model, inputs); };
  return Model::Impl::adopt(replace(model.impl().bytes, onnx::model::graph, rewrite),
                            model.impl().weights_folder, model.impl().subject, names_of(inputs));
}

Model with_outputs(const Model& model, const std::vector<TensorInfo>& outputs) {
  const auto rewrite = [&](std::string_view graph) {
    std::string result;
    wire::for_each(graph, [&](const wire::Field& field) {
      result += field.number == onnx::graph::output ? "" : field.whole;
    });
    for (const TensorInfo& output : outputs) {
      result += encode(onnx::graph::output, output.type == DataType::undefined
                                                ? encode(onnx::value_info::name, output.name)
                                                : encode_declaration(output));
    }
    return result;
  };
  return Model::Impl::adopt(replace(model.impl().bytes, onnx::model::graph, rewrite),
                            model.impl().weights_folder, model.impl().subject);
}

std::string outline_of(const Model& model, std::string_view fingerprint) {
  // Only the last graph counts, and only that one is known to be well formed.
  std::string bytes = encode(onnx::model::graph,
                             strip_graph(wire::bytes_at(model.impl().bytes, onnx::model::graph)));
  wire::for_each(model.impl().bytes, [&](const wire::Field& field) {
    if (field.number == onnx::model::functions) {
      bytes += encode(field.number, replace(field.bytes, onnx::function::node, strip_node));
    } else if (field.number == onnx::model::ir_version ||
               field.number == onnx::model::opset_import ||
               (field.number == onnx::model::metadata &&
                wire::bytes_at(field.bytes, onnx::entry::key).starts_with(length_mask_mark))) {
      bytes += field.whole;
    }
  });
  return bytes + encode(onnx::model::metadata, encode(onnx::entry::key, outline_mark) +
                                                   encode(onnx::entry::value, fingerprint));
}

}  // namespace shapelane
