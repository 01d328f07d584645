#pragma once

#include <cstdint>
#include <memory>

#include "providers/backend.hpp"

namespace shapelane::cuda {

/// See `Backend::ragged_row_tokens`.
std::int64_t ragged_row_tokens(const Settings& settings);

/// Loads a ragged model on the chosen GPUs. The executor runs only the sizes of row that its
/// `warm_up` has been given, from the longest down, before the first run. So no request ever waits
/// for a CUDA graph to be captured. Warming up a size again pins memory for its outputs.
std::unique_ptr<Executor> open_ragged(const Setup& setup, const Settings& settings);

}  // namespace shapelane::cuda
