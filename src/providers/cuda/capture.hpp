#pragma once

#include <functional>
#include <mutex>
#include <string>

#include "providers/cuda/streams.hpp"

namespace shapelane::cuda {

/// Thrown where trying again would not help.
struct NotReplayable {
  std::string reason;
};

/// Records what `enqueue` puts on the work stream, without running it, as an executable graph.
///
/// ONNX Runtime can capture too, but its graphs belong to one thread, cannot be freed one by one,
/// and are made in a mode that fails the allocations of every other thread in the process.
Handle capture(const Streams& streams, const std::function<void()>& enqueue);

/// Holds off captures. Creating and destroying a session wait for the whole device, which CUDA
/// forbids while any stream is being captured.
std::unique_lock<std::mutex> exclude_captures();

}  // namespace shapelane::cuda
