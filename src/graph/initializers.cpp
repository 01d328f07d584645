#include "graph/initializers.hpp"

#include <algorithm>
#include <cstring>

#include "onnx/fields.hpp"
#include "onnx/wire.hpp"

namespace shapelane::ir {

std::vector<float> floats_of(const Constant& constant, const ConstantReader& reader) {
  const Tensor values = constant.type == DataType::float32 ? reader.view(constant) : Tensor();
  if (values.type() != DataType::float32 || values.size() == 0) {
    return {};
  }
  std::vector<float> copy(values.size());
  std::memcpy(copy.data(), values.data(), values.bytes());
  return copy;
}

void add_initializer(Model& model, const std::string& name, const Tensor& values) {
  Graph& graph = model.graph;
  // Before this version, every initializer must also be listed as an input.
  constexpr std::int64_t unlisted_initializers_since = 4;
  if (model.ir_version < unlisted_initializers_since) {
    model.ir_version = unlisted_initializers_since;
    std::erase_if(graph.inputs, [&](const ValueInfo& input) {
      return std::ranges::count(graph.initializers, input.name, &Constant::name) > 0;
    });
  }
  const auto message = std::make_shared<std::string>(wire::encode(onnx::tensor::name, name));
  for (const std::int64_t size : values.shape()) {
    *message += wire::encode(onnx::tensor::dims, static_cast<std::uint64_t>(size));
  }
  *message += wire::encode(onnx::tensor::data_type, static_cast<std::uint64_t>(values.type()));
  wire::append(*message, onnx::tensor::raw_data,
               {static_cast<const char*>(values.data()), values.bytes()});
  graph.initializers.push_back(
      {.name = name, .type = values.type(), .encoded = {*message, message}});
}

}  // namespace shapelane::ir
