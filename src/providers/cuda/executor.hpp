#pragma once

#include <memory>

#include "providers/backend.hpp"

namespace shapelane::cuda {

/// Loads the model on the chosen GPUs, and returns the executor that spreads requests over their
/// workers. The workers get lanes (one CUDA graph for each recurring shape) if the model can be
/// captured as a CUDA graph.
std::unique_ptr<Executor> open(const Setup& setup, const Settings& settings);

/// See `Backend::ragged_row_tokens`.
std::optional<std::int64_t> ragged_row_tokens(const Settings& settings);

}  // namespace shapelane::cuda
