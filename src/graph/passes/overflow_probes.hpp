#pragma once

#include <string>
#include <vector>

#include "graph/passes/float16_nodes.hpp"

namespace shapelane::passes {

/// Returns float16 tensors, by their names in the original graph, such that any overflow that
/// matters to the answer leaves an infinity or a NaN in one of them.
///
/// Checking a tensor costs a pass over it, so few are returned. A tensor is left out if it is too
/// small to overflow, or if later nodes carry its overflow to a tensor that is checked. In a ResNet
/// only the last tensor remains. The input of a Sigmoid, which hides an infinity, is checked.
std::vector<std::string> tensors_to_probe(const Float16Nodes& nodes);

}  // namespace shapelane::passes
