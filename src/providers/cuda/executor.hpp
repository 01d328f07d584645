#pragma once

#include <memory>

#include "providers/backend.hpp"

namespace shapelane::cuda {

/// Loads the model on its GPUs, with lanes if it can be captured.
std::unique_ptr<Executor> open(const Setup& setup, const Settings& settings);

/// Adds ONNX Runtime's CUDA provider, to run on `stream` if there is one.
void append_provider(const Settings& settings, std::optional<void*> stream,
                     Ort::SessionOptions& options);

}  // namespace shapelane::cuda
