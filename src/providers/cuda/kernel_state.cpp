#include "providers/cuda/kernel_state.hpp"

#include <algorithm>
#include <vector>

#include "base/text.hpp"
#include "graph/fused_operators.hpp"
#include "model/model.hpp"
#include "tensor/elements.hpp"

namespace shapelane::cuda {
namespace {

/// Older versions broadcast a bias with a vector of ones, which they reallocate as sizes grow. Any
/// model may use that vector, because ONNX Runtime fuses `MatMul` and `Add` into `Gemm`.
bool has_vector_of_ones(std::string_view ort_version) {
  const std::vector<std::string_view> numbers = split(ort_version, '.');
  return numbers.at(0) == "1" && parse_integer(numbers.at(1)) < 32;
}

/// In ONNX Runtime 1.32, only these operators allocate lasting buffers outside the arena.
bool allocates_for_itself(const ir::Node* node) {
  return node->op == "FusedConv" || node->op.find("MoE") != std::string::npos;
}

bool has_half_attention(const ir::Graph& graph) {
  const auto is_half = [](const ir::Constant& weight) {
    return is_float(weight.type) && bits_of(weight.type) == 16;
  };
  return has_ort_attention(graph) && std::ranges::any_of(graph.initializers, is_half);
}

}  // namespace

bool has_ort_attention(const ir::Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const ir::Node& node) {
    return (node.op.ends_with("Attention") && node.domain != fused::domain) || node.op == "Softmax";
  });
}

KernelState kernel_state_of(const OrtSessionConfig& config, std::string_view ort_version) {
  const ir::Model& model = config.model.impl().ir;
  return {.grows_buffers = has_vector_of_ones(ort_version) || !config.custom_op_libraries.empty() ||
                           std::ranges::any_of(ir::all_nodes(model), allocates_for_itself),
          .compiles_for_each_shape = has_half_attention(model.graph)};
}

}  // namespace shapelane::cuda
