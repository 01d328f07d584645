#pragma once

#include <memory>

#include "providers/backend.hpp"

namespace shapelane::cuda {

/// Loads the model converted to float16, or as it is if nothing in it can be converted.
///
/// The executor checks every run for an overflow. It reruns a request that overflows on the
/// original model, which it loads for the first such request. For a batch of several requests it
/// throws `Float16Overflow` instead.
std::unique_ptr<Executor> open_in_float16(const Setup& setup, const Settings& settings);

}  // namespace shapelane::cuda
