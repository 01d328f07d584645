#pragma once

#include <memory>

#include "providers/backend.hpp"

namespace shapelane::cuda {

/// Loads the model on the chosen GPUs, and returns the executor that spreads requests over their
/// workers. The workers get lanes (one CUDA graph for each recurring shape) if the model can be
/// captured as a CUDA graph.
std::unique_ptr<Executor> open(const Setup& setup, const Settings& settings);

/// As `open`, but keeps the model's own types whatever the session's precision is.
std::unique_ptr<Executor> open_unconverted(const Setup& setup, const Settings& settings);

/// As `open`, but loads `model`, which is the setup's model converted to float16. Requests follow
/// the outputs of `model`. Both it and its `dataflow` must outlive the executor.
std::unique_ptr<Executor> open_converted(const Setup& setup, const Settings& settings,
                                         const Model& model, const Dataflow& dataflow);

}  // namespace shapelane::cuda
