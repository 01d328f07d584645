#pragma once

#include <optional>
#include <string>

#include <shapelane/compare.hpp>

#include "compare/difference.hpp"

namespace shapelane {

/// The setup that others are compared with: the CPU, with nothing that could change an answer.
SessionOptions plain_options(const SessionOptions& options);

/// Runs `request` on both sides with every computed value as an output, and walks back from
/// `output` through the values that differ. Nothing if `output` then agrees. Throws if either side
/// cannot run so.
std::optional<Comparison::Divergence> find_divergence(const Model& model,
                                                      const SessionOptions& options,
                                                      const Gauge& gauge, const Tensors& request,
                                                      const std::string& output);

}  // namespace shapelane
