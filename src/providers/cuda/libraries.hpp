#pragma once

#include "runtime/ort_library.hpp"

namespace shapelane::cuda {

/// Loads ONNX Runtime's CUDA provider and the NVIDIA libraries under it. Throws `unavailable`.
void load_libraries(const OrtLibrary& ort);

}  // namespace shapelane::cuda
