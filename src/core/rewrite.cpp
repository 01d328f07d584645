#include "core/rewrite.hpp"

#include "core/model.hpp"
#include "support/onnx_fields.hpp"
#include "support/text.hpp"
#include "support/wire.hpp"

namespace shapelane {
namespace {

using wire::encode;

std::string encode_input(const TensorInfo& input) {
  std::string tensor = encode(onnx::type::element, static_cast<std::uint64_t>(input.type));
  if (input.shape) {
    std::string shape;
    for (const Dimension& axis : *input.shape) {
      const std::string size =
          axis.size ? encode(onnx::dimension::value, static_cast<std::uint64_t>(*axis.size))
          : axis.name.empty() ? ""
                              : encode(onnx::dimension::param, axis.name);
      shape += encode(onnx::shape::dimension, size);
    }
    tensor += encode(onnx::type::shape, shape);
  }
  return encode(onnx::value_info::name, input.name) +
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
      // Sequences and optional types have wrappers that `encode_input` does not write.
      if (index &&
          wire::find(wire::bytes_at(field.bytes, onnx::value_info::type), onnx::type::tensor)) {
        result += inputs[*index].name.empty()
                      ? ""
                      : encode(onnx::graph::input, encode_input(inputs[*index]));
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

}  // namespace

Model with_inputs(const Model& model, const std::vector<TensorInfo>& inputs) {
  std::string bytes;
  wire::for_each(model.impl().bytes, [&](const wire::Field& field) {
    if (field.number == onnx::model::graph) {
      bytes += encode(onnx::model::graph, rewrite_graph(field.bytes, model, inputs));
    } else {
      bytes += field.whole;
    }
  });
  return Model::Impl::adopt(std::move(bytes), model.impl().weights_folder, model.impl().subject,
                            names_of(inputs));
}

}  // namespace shapelane
