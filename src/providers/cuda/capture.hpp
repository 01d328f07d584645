#pragma once

#include <functional>
#include <mutex>
#include <span>
#include <string>

#include "model/request.hpp"
#include "providers/cuda/streams.hpp"

namespace shapelane::cuda {

/// Thrown when a model's run cannot be replayed correctly as a CUDA graph. Unlike an `Error` such
/// as running out of memory, it means that another capture would fail in the same way.
struct NotReplayable {
  std::string reason;
};

/// Captures the work that `enqueue` puts on the work stream, without running that work, and returns
/// an executable CUDA graph. Throws `NotReplayable` if the work involves the host.
///
/// ONNX Runtime's own capture is not used. Its graphs belong to one thread and cannot be freed one
/// by one, and its capture mode makes allocations fail on every other thread in the process.
Handle capture(const Streams& streams, const std::function<void()>& enqueue);

/// Throws `NotReplayable` unless a graph's host outputs for `request` are those of a plain run.
void require_same_outputs(const Model& model, const Request& request,
                          std::span<const Tensor> replayed, std::span<const Tensor> expected);

/// Returns a process-wide lock that keeps captures from starting. Hold it to create or destroy an
/// ONNX Runtime session: both synchronize the whole device, which CUDA forbids during any capture.
std::unique_lock<std::mutex> exclude_captures();

}  // namespace shapelane::cuda
