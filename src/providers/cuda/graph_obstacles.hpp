#pragma once

#include <optional>
#include <string>

#include "providers/backend.hpp"
#include "runtime/ort_session.hpp"

namespace shapelane::cuda {

/// Returns a reason why the model cannot have CUDA graphs, among those that show before it is
/// loaded.
std::optional<std::string> graph_obstacle(const OrtSessionConfig& config, const Settings& settings);
/// Returns such a reason among those that depend on how ONNX Runtime placed the nodes.
std::optional<std::string> graph_obstacle(const OrtSessionConfig& config,
                                          const OrtSession& session);

/// Notes that requests run without CUDA graphs. If the user has asked for graphs, this warns or,
/// with `strict`, throws.
void report_graph_obstacle(const std::string& obstacle, const Settings& settings, bool strict,
                           Diagnostics& diagnostics);

}  // namespace shapelane::cuda
