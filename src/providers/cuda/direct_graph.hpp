#pragma once

#include <cstdint>
#include <vector>

#include "model/request.hpp"
#include "runtime/cuda_gpu.hpp"

namespace shapelane::cuda {

struct LaneResources;

/// A CUDA graph of one run of the model that reads and writes the caller's own device buffers. It
/// is captured once the caller has passed the same buffers many times in a row. The usual graph for
/// the same shapes needs copies to and from its own fixed buffers. This graph saves those copies,
/// which take a tenth of a small model's latency. Not thread-safe.
class DirectGraph {
 public:
  /// `record` runs the model twice: to warm up, and to capture the graph.
  static constexpr int runs_to_record = 2;

  /// Call this for every request. It remembers the request's buffers, and returns true if they have
  /// no graph yet and have arrived often enough in a row that `record` should be called. Every
  /// tensor must be aligned and on the device, and every output must have a buffer that overlaps no
  /// other tensor. Otherwise the result is false.
  bool should_record(const Request& request);

  /// Captures a graph over the request's buffers, in place of any earlier graph. The graph is not
  /// checked, so another graph for these shapes must already have replayed correctly. If the
  /// capture fails, there is no graph and nothing is thrown.
  void record(const LaneResources& resources, const Request& request);

  /// The graph for the request that was last passed to `should_record`, or null if it has none.
  void* graph() const { return latest_ == recorded_ ? graph_.get() : nullptr; }

 private:
  /// The address and the allocation id of each tensor. The address alone is not enough, because a
  /// new allocation may reuse the address of a freed one.
  using BufferIds = std::vector<std::uint64_t>;

  BufferIds latest_;
  BufferIds recorded_;
  Handle graph_;
  std::uint64_t repeats_{};
  /// This doubles with each capture, so that buffers which keep moving cause few captures.
  std::uint64_t repeats_to_record_ = 16;
};

}  // namespace shapelane::cuda
