#include "core/graph.hpp"

#include <algorithm>
#include <set>

#include "core/model.hpp"
#include "support/limits.hpp"
#include "support/onnx_fields.hpp"
#include "support/text.hpp"
#include "support/wire.hpp"

namespace shapelane {
namespace {

using wire::bytes_at;
using wire::Field;

constexpr int deepest_subgraph = 64;

Dimension read_dimension(std::string_view message) {
  const std::optional<Field> size = wire::find(message, onnx::dimension::value);
  if (size && size->integer() >= 0) {
    return {.size = size->integer()};
  }
  // Exporters write these for every unknown size, without meaning that the sizes are equal.
  const std::string_view name = bytes_at(message, onnx::dimension::param);
  const bool placeholder = name == "?" || name == "None" || name == "-1";
  return {.name = placeholder ? "" : std::string(name)};
}

TensorInfo read_value_info(std::string_view message) {
  TensorInfo info{.name = std::string(bytes_at(message, onnx::value_info::name))};
  std::string_view type = bytes_at(message, onnx::value_info::type);
  if (const std::optional<Field> optional = wire::find(type, onnx::type::optional)) {
    info.optional = true;
    type = bytes_at(optional->bytes, onnx::type::element);
  }
  const std::string_view tensor = bytes_at(type, onnx::type::tensor);
  info.type = onnx::data_type(wire::integer_at(tensor, onnx::type::element));
  if (const std::optional<Field> shape = wire::find(tensor, onnx::type::shape)) {
    std::size_t rank = 0;
    wire::for_each(shape->bytes, [&](const Field& /*axis*/) { ++rank; });
    limits::require(ErrorCode::bad_model, quote(info.name), rank, "axes", limits::rank);
    info.shape.emplace();
    wire::for_each(shape->bytes,
                   [&](const Field& axis) { info.shape->push_back(read_dimension(axis.bytes)); });
  }
  return info;
}

class Reader {
 public:
  Graph read_model(std::string_view message) {
    const std::optional<Field> main = wire::find(message, onnx::model::graph);
    const std::int64_t ir_version = wire::integer_at(message, onnx::model::ir_version);
    if (!main || ir_version <= 0 || !wire::find(message, onnx::model::opset_import)) {
      throw wire::Malformed{};
    }
    const Scope scope = read_scope(main->bytes, 0);
    for (TensorInfo input : scope.inputs) {
      // Before version 4 every weight had to be listed as an input, and none could be replaced.
      const bool has_default = scope.weights.contains(input.name);
      if (!has_default || ir_version >= 4) {
        input.optional = input.optional || has_default;
        graph_.inputs.push_back(std::move(input));
      }
    }
    graph_.outputs = scope.outputs;
    wire::for_each(message, [&](const Field& field) {
      if (field.number == onnx::model::functions) {
        read_function(field.bytes);
      } else if (field.number == onnx::model::metadata) {
        read_metadata(field.bytes);
      }
    });
    return std::move(graph_);
  }

 private:
  struct Scope {
    std::vector<TensorInfo> inputs;
    std::vector<TensorInfo> outputs;
    std::set<std::string_view> weights;
  };

  Scope read_scope(std::string_view message, int depth) {
    if (depth > deepest_subgraph) {
      throw wire::Malformed{};
    }
    Scope scope;
    wire::for_each(message, [&](const Field& field) {
      if (field.number == onnx::graph::node) {
        read_node(field.bytes, depth);
      } else if (field.number == onnx::graph::initializer) {
        scope.weights.insert(read_weight(field.bytes));
      } else if (field.number == onnx::graph::sparse_initializer) {
        scope.weights.insert(read_weight(bytes_at(field.bytes, onnx::sparse_tensor::values)));
      } else if (field.number == onnx::graph::input) {
        scope.inputs.push_back(read_value_info(field.bytes));
      } else if (field.number == onnx::graph::output) {
        scope.outputs.push_back(read_value_info(field.bytes));
      }
    });
    return scope;
  }

  void read_metadata(std::string_view entry) {
    const std::string_view key = bytes_at(entry, onnx::entry::key);
    if (key == outline_mark) {
      graph_.outline_of = bytes_at(entry, onnx::entry::value);
    } else if (key.starts_with(length_mask_mark)) {
      if (const auto input = index_of(graph_.inputs, key.substr(length_mask_mark.size()))) {
        graph_.length_masks.push_back(*input);
      }
    }
  }

  void read_function(std::string_view message) {
    wire::for_each(message, [&](const Field& field) {
      if (field.number == onnx::function::node) {
        read_node(field.bytes, 1);
      } else if (field.number == onnx::function::input) {
        graph_.inner_inputs.emplace_back(field.bytes);
      }
    });
  }

  void read_node(std::string_view message, int depth) {
    Graph::Node node{.inner = depth > 0};
    wire::for_each(message, [&](const Field& field) {
      if (field.number == onnx::node::input) {
        node.inputs.emplace_back(field.bytes);
      } else if (field.number == onnx::node::output) {
        node.outputs.emplace_back(field.bytes);
      } else if (field.number == onnx::node::name) {
        node.name = field.bytes;
      } else if (field.number == onnx::node::op_type) {
        node.op = field.bytes;
      } else if (field.number == onnx::node::attribute) {
        read_weight(bytes_at(field.bytes, onnx::attribute::tensor));
        if (const std::optional<Field> body = wire::find(field.bytes, onnx::attribute::graph)) {
          node.control_flow = true;
          for (const TensorInfo& input : read_scope(body->bytes, depth + 1).inputs) {
            graph_.inner_inputs.push_back(input.name);
          }
        }
      }
    });
    graph_.nodes.push_back(std::move(node));
  }

  /// Notes the file that a weight may be kept in, and returns the weight's name.
  std::string_view read_weight(std::string_view message) {
    std::map<std::string_view, std::string_view> place;
    wire::for_each(message, [&](const Field& field) {
      if (field.number == onnx::tensor::external_data) {
        place[bytes_at(field.bytes, onnx::entry::key)] = bytes_at(field.bytes, onnx::entry::value);
      }
    });
    if (place.contains("location")) {
      const auto number = [&](std::string_view key) {
        return static_cast<std::uint64_t>(parse_integer(place[key]).value_or(0));
      };
      std::uint64_t& size = graph_.external_files[std::string(place["location"])];
      size = std::max(size, number("offset") + number("length"));
    }
    return bytes_at(message, onnx::tensor::name);
  }

  Graph graph_;
};

}  // namespace

Graph read_graph(std::string_view bytes) { return Reader().read_model(bytes); }

}  // namespace shapelane
