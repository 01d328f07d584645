#pragma once

#include <memory>

#include "providers/backend.hpp"

namespace shapelane::cuda {

/// Loads the model on the GPU, with lanes if it can be captured.
std::unique_ptr<Executor> open(const Setup& setup, const Settings& settings);

}  // namespace shapelane::cuda
