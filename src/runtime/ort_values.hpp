#pragma once

#include <shapelane/tensor.hpp>

#include "runtime/ort.hpp"

namespace shapelane {

const OrtMemoryInfo* memory_info(Device device);

/// A value over the tensor's own memory. Only strings are copied.
Ort::Value to_ort(const Tensor& tensor);

/// A tensor that owns `value`, which is on `device`.
Tensor from_ort(Ort::Value value, DataType type, Device device);

}  // namespace shapelane
