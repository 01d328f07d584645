#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <shapelane/tensor.hpp>

#include "core/request.hpp"
#include "providers/cuda/streams.hpp"

namespace shapelane::cuda {

/// Device memory, and as much pinned host memory. Lanes run one at a time, so they share it.
struct StagingMemory {
  Handle device;
  Handle pinned;
  std::size_t bytes{};
};

/// The fixed places of a lane's inputs, or of its outputs. They lie side by side, so that one
/// transfer moves them all.
class Staging {
 public:
  /// Places for tensors like these; none for a null. Replaces `shared` if it is too small, while
  /// the lanes that use the old memory keep it alive.
  Staging(std::span<const Tensor* const> like, StagingMemory& shared, const Gpu& gpu);

  /// The places, as tensors on the device.
  const std::vector<Tensor>& tensors() const { return tensors_; }

  /// Enqueues copies of `inputs` into the places.
  void upload(std::span<const Tensor* const> inputs, const Streams& streams) const;

  /// Copies out of the places. Waits for the stream if any of `outputs` is for the host.
  std::vector<Tensor> download(std::span<const Request::Output> outputs,
                               const Streams& streams) const;

  /// Enqueues overwriting the places with a pattern that no real request holds.
  void spoil(const Streams& streams) const;

 private:
  /// The pinned twin of a place.
  void* pinned(const Tensor& place) const;

  StagingMemory memory_;
  std::size_t bytes_{};
  std::vector<Tensor> tensors_;
};

}  // namespace shapelane::cuda
