#pragma once

#include <optional>

#include "providers/cuda/streams.hpp"
#include "providers/device_slicer.hpp"

namespace shapelane::cuda {

/// Concatenates, splits, allocates and copies the tensors of batches in GPU memory. It copies on a
/// CUDA stream of its own, which is never captured in a graph, and each call waits for its copies.
class Slicer final : public DeviceSlicer {
 public:
  /// Each copy comes after the work that is already queued on `caller_stream`.
  Slicer(const Gpu& gpu, std::optional<void*> caller_stream) : streams_(gpu, caller_stream) {}

  Tensor concatenate(std::span<const Tensor* const> parts, std::size_t axis,
                     const Shape& shape) const override;
  std::vector<Tensor> split(const Tensor& batch, std::size_t axis,
                            std::span<const std::int64_t> rows) const override;
  Tensor download(const Tensor& tensor) const override;
  Tensor allocate(DataType type, const Shape& shape) const override;
  void copy(void* to, const void* from, std::size_t bytes) const override;

 private:
  template <class Enqueue>
  void run_and_wait(const Enqueue& enqueue) const;

  Streams streams_;
};

}  // namespace shapelane::cuda
