#include <algorithm>
#include <array>
#include <cmath>

#include "graph/attributes.hpp"
#include "graph/graph_index.hpp"
#include "graph/initializers.hpp"
#include "graph/passes/passes.hpp"
#include "graph/passes/to_float16.hpp"

namespace shapelane::passes {
namespace {

/// The convolution whose result only the inference-mode BatchNormalization `norm` reads, or null.
const ir::Node* convolution_before(const ir::Node& norm, const ir::GraphIndex& index) {
  if (norm.op != "BatchNormalization" || !norm.domain.empty() || norm.inputs.size() != 5 ||
      norm.outputs.size() != 1) {
    return nullptr;
  }
  const ir::GraphIndex::Entry& input = index.at(norm.inputs[0]);
  const bool is_own = input.producer != nullptr && input.readers.size() == 1 && !input.is_output;
  return is_own && input.producer->op == "Conv" && input.producer->domain.empty() ? input.producer
                                                                                  : nullptr;
}

/// The weights and the bias of one convolution that computes both nodes. Nothing unless all of
/// their parameters are float32 constants.
std::optional<std::array<Tensor, 2>> folded_parameters(const ir::Node& convolution,
                                                       const ir::Node& norm,
                                                       const ir::GraphIndex& index,
                                                       const ir::ConstantReader& reader) {
  const auto read = [&](const std::string& name) {
    const std::optional<ir::Constant>& constant = index.at(name).constant;
    return constant ? ir::floats_of(*constant, reader) : std::vector<float>();
  };
  std::vector<float> weights = read(convolution.inputs.at(1));
  if (weights.empty()) {
    return std::nullopt;
  }
  const Shape shape = ir::shape_of(*index.at(convolution.inputs[1]).constant);
  const auto channels = static_cast<std::size_t>(shape.at(0));
  const bool has_bias = convolution.inputs.size() > 2 && !convolution.inputs[2].empty();
  std::array vectors = {has_bias ? read(convolution.inputs[2]) : std::vector<float>(channels),
                        read(norm.inputs[1]), read(norm.inputs[2]), read(norm.inputs[3]),
                        read(norm.inputs[4])};
  if (std::ranges::any_of(vectors, [&](const auto& each) { return each.size() != channels; })) {
    return std::nullopt;
  }
  auto& [bias, scale, shift, mean, variance] = vectors;
  const ir::Attribute* const given = ir::find_attribute(norm.attributes, "epsilon");
  const float epsilon = given != nullptr ? static_cast<float>(ir::as_real(*given)) : 1e-5F;
  const std::size_t filter_size = weights.size() / channels;
  for (std::size_t channel = 0; channel < channels; ++channel) {
    const float factor = scale[channel] / std::sqrt(variance[channel] + epsilon);
    for (float& weight : std::span(weights).subspan(channel * filter_size, filter_size)) {
      weight *= factor;
    }
    bias[channel] = (bias[channel] - mean[channel]) * factor + shift[channel];
  }
  return std::array{Tensor(shape, weights), Tensor({shape[0]}, bias)};
}

}  // namespace

std::optional<ir::Model> fold_batch_norms(const ir::Model& model, ir::ConstantReader& reader) {
  const ir::GraphIndex index(model);
  std::optional<ir::Model> result;
  for (std::size_t i = 0; i < model.graph.nodes.size(); ++i) {
    const ir::Node& norm = model.graph.nodes[i];
    const ir::Node* const convolution = convolution_before(norm, index);
    const auto parameters = convolution != nullptr
                                ? folded_parameters(*convolution, norm, index, reader)
                                : std::nullopt;
    if (!parameters) {
      continue;
    }
    // The new convolution takes the norm's place, which leaves the old convolution unused.
    ir::Node& folded = (result ? *result : result.emplace(model)).graph.nodes[i] = *convolution;
    folded.inputs = {convolution->inputs[0], "shapelane/folded_weights/" + norm.outputs[0],
                     "shapelane/folded_bias/" + norm.outputs[0]};
    folded.outputs = norm.outputs;
    ir::add_initializer(*result, folded.inputs[1], (*parameters)[0]);
    ir::add_initializer(*result, folded.inputs[2], (*parameters)[1]);
  }
  return result ? std::optional(remove_dead_code(std::move(*result))) : std::nullopt;
}

}  // namespace shapelane::passes
