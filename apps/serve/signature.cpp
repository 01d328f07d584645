#include "serve/signature.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "base/json.hpp"
#include "base/text.hpp"

namespace shapelane::serve {
namespace {

constexpr const char* platform = "onnx_onnxv1";

/// The protocol cannot express an unknown rank, so that is reported as one dynamic axis.
Shape shape_of(const TensorInfo& info) {
  Shape shape;
  for (const Dimension& axis : info.shape.value_or(std::vector<Dimension>(1))) {
    shape.push_back(axis.size.value_or(-1));
  }
  return shape;
}

Json as_metadata(const std::vector<TensorInfo>& tensors) {
  Json list = Json::array();
  for (const TensorInfo& info : tensors) {
    list.push_back(
        {{"name", info.name}, {"datatype", datatype_name(info.type)}, {"shape", shape_of(info)}});
  }
  return list;
}

Json as_configuration(const std::vector<TensorInfo>& tensors) {
  Json list = Json::array();
  for (const TensorInfo& info : tensors) {
    const std::string_view type =
        info.type == DataType::string ? "STRING" : datatype_name(info.type);
    list.push_back({{"name", info.name},
                    {"data_type", fmt::format("TYPE_{}", type)},
                    {"dims", shape_of(info)}});
    if (info.optional) {
      list.back()["optional"] = true;
    }
  }
  return list;
}

}  // namespace

std::string_view datatype_name(DataType type) {
  using enum DataType;
  constexpr auto names = std::to_array<std::pair<DataType, std::string_view>>({
      {boolean, "BOOL"},
      {uint8, "UINT8"},
      {uint16, "UINT16"},
      {uint32, "UINT32"},
      {uint64, "UINT64"},
      {int8, "INT8"},
      {int16, "INT16"},
      {int32, "INT32"},
      {int64, "INT64"},
      {float16, "FP16"},
      {bfloat16, "BF16"},
      {float32, "FP32"},
      {float64, "FP64"},
      {string, "BYTES"},
  });
  const auto found = std::ranges::find(names, type, [](const auto& row) { return row.first; });
  return found == names.end() ? std::string_view() : found->second;
}

Signature::Signature(std::string model_name, const Model& model, const SessionOptions& options)
    : name(std::move(model_name)) {
  for (const auto& [input, output] : options.state) {
    state_inputs.push_back(input);
    if (options.outputs.empty()) {
      state_outputs.push_back(output);
    }
  }
  ErrorList errors;
  const auto add = [&](std::vector<TensorInfo>& list, const TensorInfo& info, const char* role,
                       const char* hint) {
    if (!datatype_name(info.type).empty()) {
      list.push_back(info);
    } else if (!info.optional) {
      errors.add(fmt::format("{} {} of {} is {}, which the protocol cannot carry", role,
                             quote(info.name), quote(name), describe(info)),
                 hint);
    }
  };
  for (TensorInfo input : model.inputs()) {
    input.optional = input.optional || options.state.contains(input.name);
    add(inputs, input, "input", "put a Cast in front of it");
  }
  for (const TensorInfo& output : model.outputs()) {
    if (options.outputs.empty() || std::ranges::count(options.outputs, output.name) > 0) {
      add(outputs, output, "output", "name the others with --output");
    }
  }
  errors.raise();
}

std::string Signature::metadata() const {
  return dump({{"name", name},
               {"versions", Json::array({model_version})},
               {"platform", platform},
               {"inputs", as_metadata(inputs)},
               {"outputs", as_metadata(outputs)}});
}

std::string Signature::configuration() const {
  // With `max_batch_size` 0, Triton's clients treat `dims` as the whole shape.
  Json configuration = {{"name", name},
                        {"platform", platform},
                        {"max_batch_size", 0},
                        {"input", as_configuration(inputs)},
                        {"output", as_configuration(outputs)}};
  if (!state_inputs.empty()) {
    // This key tells a client such as perf_analyzer to send sequences.
    configuration["sequence_batching"] = Json::object();
  }
  return dump(configuration);
}

}  // namespace shapelane::serve
