#include "graph/passes/float16_operators.hpp"

#include <algorithm>
#include <array>

namespace shapelane::passes {
namespace {

using Growth = Float16Operator::Growth;
using Propagation = Float16Operator::Propagation;

/// ONNX Runtime's CUDA provider has a float16 kernel for each of these wherever it has a float32
/// kernel. Its products, poolings and BatchNormalization add in float32, and round only the result.
/// Its Relu has propagated NaN since version 1.20, and it asks cuDNN's MaxPool to do so too.
constexpr auto float16_operators = std::to_array<Float16Operator>({
    {"Conv", Growth::weighted, Propagation::all},
    {"ConvTranspose", Growth::weighted, Propagation::all},
    {"Gemm", Growth::weighted, Propagation::all},
    {"MatMul", Growth::weighted, Propagation::all},

    {"Add", Growth::sum, Propagation::all},
    {"Sub", Growth::sum, Propagation::all},
    {"Mul", Growth::product, Propagation::all},
    {"Div", Growth::none, Propagation::all},  // Only by constants that are at least 1.
    {"BatchNormalization", Growth::unknown, Propagation::all},

    {"Relu", Growth::none, Propagation::positive},
    {"LeakyRelu", Growth::unknown, Propagation::all},
    {"PRelu", Growth::unknown, Propagation::all},
    {"Gelu", Growth::none, Propagation::all},
    {"HardSwish", Growth::none, Propagation::all},
    {"Clip", Growth::clipped, Propagation::none, Float16Operator::all_inputs, 12},
    {"Erf", Growth::up_to_one, Propagation::none},
    {"HardSigmoid", Growth::up_to_one, Propagation::none},
    {"Sigmoid", Growth::up_to_one, Propagation::none},
    {"Tanh", Growth::up_to_one, Propagation::none},

    {"AveragePool", Growth::none, Propagation::used},
    {"GlobalAveragePool", Growth::none, Propagation::all},
    {"MaxPool", Growth::none, Propagation::positive},
    {"Pad", Growth::none, Propagation::used, 0b101, 11},
    {"Resize", Growth::unknown, Propagation::used, 0b1, 11},

    {"Concat", Growth::none, Propagation::all},
    {"DepthToSpace", Growth::none, Propagation::all},
    {"Flatten", Growth::none, Propagation::all},
    {"Identity", Growth::none, Propagation::all},
    {"Reshape", Growth::none, Propagation::all, 0b1},
    {"SpaceToDepth", Growth::none, Propagation::all},
    {"Split", Growth::none, Propagation::all, 0b1},
    {"Squeeze", Growth::none, Propagation::all, 0b1},
    {"Transpose", Growth::none, Propagation::all},
    {"Unsqueeze", Growth::none, Propagation::all, 0b1},
    // These may drop the one channel that shows an overflow in the others.
    {"Gather", Growth::none, Propagation::none, 0b1},
    {"Slice", Growth::none, Propagation::none, 0b1},
});

}  // namespace

const Float16Operator* find_float16_operator(const ir::Node& node, std::int64_t opset) {
  const auto found = std::ranges::find(float16_operators, node.op, &Float16Operator::name);
  // Further outputs, such as MaxPool's indices, have other types.
  const bool has_plain_outputs = node.outputs.size() == 1 || node.op == "Split";
  return found != float16_operators.end() && node.domain.empty() && has_plain_outputs &&
                 opset >= found->since_opset
             ? &*found
             : nullptr;
}

}  // namespace shapelane::passes
