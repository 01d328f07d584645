#include "graph/passes/to_float16.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/limits.hpp"
#include "graph/attributes.hpp"
#include "graph/fused_operators.hpp"
#include "graph/initializers.hpp"
#include "graph/passes/overflow_probes.hpp"
#include "graph/passes/passes.hpp"
#include "tensor/numeric.hpp"

namespace shapelane::passes {
namespace {

/// A float16 tensor gets a new name, so that the graph's declarations of the old name still hold.
std::string float16_name(const std::string& name) { return "shapelane/float16/" + name; }

/// Copies a graph node by node, with the chosen nodes in float16 and casts around them.
class Float16Writer {
 public:
  Float16Writer(const ir::Model& model, const Float16Nodes& nodes) : nodes_(nodes), result_{model} {
    result_.model.graph.nodes.clear();
  }

  Float16Graph run() {
    for (const ir::Node* const node : nodes_.order()) {
      nodes_.operator_of(node) != nullptr ? convert_node(*node) : keep_node(*node);
    }
    for (const std::string& name : tensors_to_probe(nodes_)) {
      add_probe(name);
    }
    result_.model = remove_dead_code(std::move(result_.model));
    return std::move(result_);
  }

 private:
  std::string add_node(const char* op, std::vector<std::string> inputs, const std::string& output,
                       std::vector<ir::Attribute> attributes = {}) {
    result_.model.graph.nodes.push_back(
        {op, std::move(inputs), {output}, std::move(attributes), "", "shapelane/" + output});
    return output;
  }

  void add_cast(const std::string& input, const std::string& output, DataType type) {
    add_node("Cast", {input}, output,
             {ir::integer_attribute("to", static_cast<std::int64_t>(type))});
  }

  /// Returns the name of the tensor's float16 form, which the first call creates.
  std::string in_float16(const std::string& name) {
    if (nodes_.computes(name) || !narrowed_.insert(name).second) {
      return float16_name(name);
    }
    if (const std::vector<float> elements = nodes_.elements_of(name); elements.empty()) {
      add_cast(name, float16_name(name), DataType::float16);
    } else {
      const Shape shape = ir::shape_of(*nodes_.constant(name));
      const Tensor values =
          convert(Tensor::borrow(DataType::float32, shape, elements.data()), DataType::float16);
      limits::require(ErrorCode::bad_setup, "the model in float16", weight_bytes_ += values.bytes(),
                      "bytes of weights or more", limits::onnx_file_bytes,
                      "export the model in float16, and leave out the precision");
      ir::add_initializer(result_.model, float16_name(name), values);
    }
    return float16_name(name);
  }

  void convert_node(const ir::Node& original) {
    ir::Node node = original;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (nodes_.operator_of(&original)->is_operand(i) && !node.inputs[i].empty()) {
        node.inputs[i] = in_float16(node.inputs[i]);
      }
    }
    std::ranges::transform(original.outputs, node.outputs.begin(), float16_name);
    result_.model.graph.nodes.push_back(std::move(node));
    for (const std::string& output : original.outputs) {
      if (nodes_.is_needed_in_float32(output)) {
        add_cast(float16_name(output), output, DataType::float32);
      }
    }
    result_.converted.push_back(original.op);
  }

  void keep_node(const ir::Node& original) {
    ir::Node& node = result_.model.graph.nodes.emplace_back(original);
    if (reads_only_the_shape(node) && nodes_.computes(node.inputs.at(0))) {
      node.inputs[0] = float16_name(node.inputs[0]);
    }
    const ir::GraphIndex::Entry& output = nodes_.index().at(node.outputs.at(0));
    if (output.varies && output.type == DataType::float32 && node.domain != fused::domain) {
      const std::string reason(nodes_.reason_for(&original));
      const auto kept = std::ranges::find(result_.kept, reason, &Float16Graph::Kept::reason);
      (kept != result_.kept.end() ? *kept
                                  : result_.kept.emplace_back(Float16Graph::Kept{reason, {}}))
          .operators.push_back(node.op);
    }
  }

  /// `x - x` is 0 where `x` is finite, and NaN elsewhere. It comes before a sum in float16, which
  /// could itself overflow. In float32 it comes after the sum, where it costs less, and makes the
  /// probe independent of the order of the additions.
  void add_probe(const std::string& name) {
    const std::string probe = "shapelane/probe/" + name;
    const bool is_wide = nodes_.computes(name) && nodes_.is_needed_in_float32(name);
    if (is_wide) {
      const std::string sum = add_node("ReduceSum", {name}, probe + "/sum");
      add_node("Sub", {sum, sum}, probe);
    } else {
      const std::string x = float16_name(name);
      add_node("ReduceSum", {add_node("Sub", {x, x}, probe + "/zeros")}, probe);
    }
    result_.model.graph.outputs.push_back(
        {{probe, is_wide ? DataType::float32 : DataType::float16}});
  }

  const Float16Nodes& nodes_;
  Float16Graph result_;
  std::unordered_set<std::string> narrowed_;
  std::uint64_t weight_bytes_{};
};

}  // namespace

Float16Graph to_float16(const ir::Model& model, ir::ConstantReader& reader) {
  const Float16Nodes nodes(model, reader);
  return Float16Writer(model, nodes).run();
}

}  // namespace shapelane::passes
