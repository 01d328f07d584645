#pragma once

#include <vector>

#include <shapelane/model.hpp>

namespace shapelane {

/// A copy of `model`, in memory, whose inputs are declared as `inputs`: its own list, with names
/// or shapes changed. Clearing `optional` drops an input's default, and clearing its name makes
/// that default a constant. A request that was checked against `model` can be run on the copy.
Model with_inputs(const Model& model, const std::vector<TensorInfo>& inputs);

}  // namespace shapelane
