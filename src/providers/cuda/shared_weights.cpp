#include "providers/cuda/shared_weights.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "graph/constants.hpp"
#include "graph/fused_operators.hpp"
#include "runtime/ort_session.hpp"
#include "runtime/ort_values.hpp"
#include "tensor/elements.hpp"

namespace shapelane::cuda {
namespace {

constexpr std::size_t min_shared_bytes = std::size_t{64} << 10U;

/// ONNX Runtime matches shared weights by name, after its optimizers have run. For some operators,
/// such as Add, the optimizers may transpose a weight and keep its name. For the operators listed
/// here they never do (1.24 to 1.32).
constexpr auto keep_their_weights = std::to_array<std::string_view>(
    {"Attention", "EmbedLayerNormalization", "Gather", "Gemm", "MatMul"});

}  // namespace

SharedWeights::SharedWeights(const Model& model, const ir::Graph& graph, const Settings& settings,
                             const Gpu& gpu) {
  // A channels-last convolution makes its own copy of its weights, so sharing them saves nothing.
  const bool convolutions =
      boolean_option(provider_options(settings.options, settings.raw), "prefer_nhwc") != true;
  std::map<std::string, bool> shareable;
  for (const ir::Node& node : graph.nodes) {
    const bool keeps = node.domain == fused::domain ||
                       std::ranges::count(keep_their_weights, node.op) > 0 ||
                       (convolutions && node.op == "Conv");
    for (const std::string& input : node.inputs) {
      shareable.try_emplace(input, true).first->second &= keeps;
    }
  }
  const Gpu::Current current(gpu);
  const Handle stream = gpu.create_stream();
  const ir::ConstantReader reader = constant_reader(model);
  for (const ir::Constant& weight : graph.initializers) {
    if (!shareable[weight.name] || !is_float(weight.type) ||
        index_of(model.inputs(), weight.name)) {
      continue;
    }
    if (const Tensor values = reader.view(weight); values.bytes() >= min_shared_bytes) {
      const Handle memory = gpu.allocate(values.bytes());
      driver().copy(memory.get(), values.data(), values.bytes(), stream.get());
      driver().synchronize(stream.get());
      weights_.push_back({weight.name, memory,
                          to_ort(Tensor::borrow(values.type(), values.shape(), memory.get(),
                                                Device::cuda(gpu.index())))});
      bytes_ += values.bytes();
    }
  }
}

void SharedWeights::add_to(Ort::SessionOptions& options) const {
  for (const Shared& weight : weights_) {
    options.AddInitializer(weight.name.c_str(), weight.value);
  }
}

}  // namespace shapelane::cuda
