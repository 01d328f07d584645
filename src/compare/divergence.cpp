#include "compare/divergence.hpp"

#include <algorithm>
#include <map>

#include <shapelane/session.hpp>

#include "model/rewrite.hpp"
#include "providers/ort_config.hpp"
#include "runtime/ort_session.hpp"

namespace shapelane {
namespace {

using Producers = std::map<std::string, const ir::Node*>;

/// Maps each value of the main graph that depends on a request's data to the node that produces it.
/// Making the other values outputs would only prevent constant folding.
Producers computed_values(const ir::Model& model) {
  const Dataflow dataflow(model);
  Producers producers;
  for (const ir::Node& node : model.graph.nodes) {
    for (const std::string& output : node.outputs) {
      if (!output.empty() && dataflow.computes(node)) {
        producers[output] = &node;
      }
    }
  }
  return producers;
}

/// Returns the values that are tensors, with the types that ONNX Runtime infers for them.
std::vector<TensorInfo> tensor_values(const Model& model, const SessionOptions& options,
                                      const Producers& producers) {
  std::vector<TensorInfo> values;
  for (const auto& producer : producers) {
    values.push_back({.name = producer.first});
  }
  Diagnostics ignored;
  const Setup setup(with_outputs(model, values), reference_options(options), ignored);
  Ort::SessionOptions unoptimized = session_options(ort_config(setup), {});
  unoptimized.SetGraphOptimizationLevel(ORT_DISABLE_ALL);
  const std::vector<DataType> types =
      OrtSession(ort_config(setup), std::move(unoptimized)).output_types();
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i].type = types.at(i);
  }
  std::erase_if(values, [](const TensorInfo& value) { return value.type == DataType::undefined; });
  return values;
}

/// The user's providers and precision, with no batching, no cache, no strictness and all outputs.
SessionOptions probing_options(const SessionOptions& options) {
  SessionOptions probing = reference_options(options);
  probing.providers = options.providers;
  probing.precision = options.precision;
  probing.outputs.clear();
  return probing;
}

}  // namespace

SessionOptions reference_options(const SessionOptions& options) {
  return {.providers = {Cpu{}},
          .profiles = options.profiles,
          .outputs = options.outputs,
          .custom_op_libraries = options.custom_op_libraries,
          .no_cache = true,
          .no_batch = true};
}

std::optional<Comparison::Divergence> find_divergence(const Model& model,
                                                      const SessionOptions& options,
                                                      const OutputComparator& comparator,
                                                      const Tensors& request,
                                                      const std::string& output) {
  const Producers producers = computed_values(model.impl().ir);
  const Model probe = with_outputs(model, tensor_values(model, options, producers));
  const SessionOptions probing = probing_options(options);
  const Tensors expected = Session(probe, reference_options(probing)).run(request);
  const Tensors actual = Session(probe, probing).run(request);

  std::map<std::string, Comparison::Difference> measured;
  std::vector<std::string> pending;
  const auto differs = [&](const std::string& value) {
    if (!expected.contains(value)) {
      return false;
    }
    if (!measured.contains(value)) {
      measured[value] = comparator.measure(value, actual.at(value), expected.at(value));
      if (!measured[value].agrees) {
        pending.push_back(value);
      }
    }
    return !measured[value].agrees;
  };
  // A value may differ harmlessly, as a mask's -3.4e38 does in 16 bits. So a value counts only if
  // its difference reaches the output.
  const ir::Node* first = nullptr;
  std::string first_value;
  for (differs(output); !pending.empty();) {
    const std::string value = pending.back();
    pending.pop_back();
    const ir::Node* const node = producers.at(value);
    if (std::ranges::count_if(node->inputs, differs) == 0 && (first == nullptr || node < first)) {
      first = node;
      first_value = value;
    }
  }
  if (first == nullptr) {
    return std::nullopt;
  }
  return Comparison::Divergence{{}, first->name, first->op, measured[first_value]};
}

}  // namespace shapelane
