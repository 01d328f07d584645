#pragma once

#include <string>
#include <vector>

#include "graph/constants.hpp"

/// Reading a model's float32 weights, and adding new weights to it.
namespace shapelane::ir {

/// A copy of the elements. Empty if the constant is not float32, or cannot be read.
std::vector<float> floats_of(const Constant& constant, const ConstantReader& reader);

/// Adds an initializer that owns a copy of `values`, and that no request can replace.
void add_initializer(Model& model, const std::string& name, const Tensor& values);

}  // namespace shapelane::ir
