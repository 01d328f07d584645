#include "providers/cuda/graph_obstacles.hpp"

#include "base/text.hpp"

namespace shapelane::cuda {

std::optional<std::string> graph_obstacle(const OrtSessionConfig& config,
                                          const Settings& settings) {
  if (boolean_option(settings.options, "enable_cuda_graph") == false) {
    return "enable_cuda_graph is 0";
  }
  if (!config.trace_file.empty()) {
    return "a graph would hide its nodes from the profiler";
  }
  for (const TensorInfo& output : config.model.outputs()) {
    if (output.type == DataType::string || index_of(config.model.inputs(), output.name)) {
      return fmt::format("output {} is not computed on the GPU", quote(output.name));
    }
  }
  return config.dataflow.obstacle_to_replay();
}

std::optional<std::string> graph_obstacle(const OrtSessionConfig& config,
                                          const OrtSession& session) {
  if (const auto& nodes = session.placement().cpu.computing; !nodes.empty()) {
    return fmt::format("a {} node runs on the CPU", printable(nodes.front().op));
  }
  const std::vector<bool> on_host = session.inputs_read_on_host();
  for (std::size_t i = 0; i < on_host.size(); ++i) {
    const TensorInfo& input = config.model.inputs()[i];
    if (input.type == DataType::string ||
        (on_host[i] && config.dataflow.reads_values(input.name))) {
      return fmt::format("the values of input {} are read on the CPU", quote(input.name));
    }
  }
  return std::nullopt;
}

void report_graph_obstacle(const std::string& obstacle, const Settings& settings, bool strict,
                           Diagnostics& diagnostics) {
  const bool asked = boolean_option(settings.options, "enable_cuda_graph") == true;
  const std::string message = "requests run without CUDA graphs: " + obstacle;
  if (asked && strict) {
    fail(ErrorCode::failed, message, "leave out either enable_cuda_graph=1 or strict");
  }
  asked ? diagnostics.warn(message) : diagnostics.note(message);
}

}  // namespace shapelane::cuda
