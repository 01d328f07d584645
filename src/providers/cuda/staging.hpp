#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <shapelane/tensor.hpp>

#include "model/request.hpp"
#include "providers/cuda/pinned_pool.hpp"
#include "providers/cuda/streams.hpp"

namespace shapelane::cuda {

/// The alignment of CUDA's own allocations. Kernels choose their vector width by alignment.
constexpr std::size_t alignment = 256;

/// From this size, copying a pinned tensor to the GPU on its own is faster than gathering it with
/// the other inputs first.
constexpr std::size_t min_direct_copy_bytes = std::size_t{256} << 10U;

/// A block of device or pinned memory. CUDA graphs that never run at the same time can share it.
struct StagingMemory {
  Handle block;
  std::size_t bytes{};
};

/// The fixed device buffers that a CUDA graph uses for its inputs, or for its outputs, and the
/// copies between those buffers and a request's tensors. The buffers are contiguous, so that one
/// transfer through pinned memory can move them all. The GPU's context must be current on the
/// calling thread.
class StagingBuffers {
 public:
  /// The first elements of one buffer, seen as a tensor of this shape.
  struct Part {
    std::size_t buffer;
    Shape shape;
  };

  /// Lays out a buffer in `shared` for each tensor in `like`, with its type and shape. A null entry
  /// takes no space, and gives an empty `Tensor` in `tensors`. If `shared` is too small, it gets a
  /// new block, and earlier `StagingBuffers` keep the old block alive.
  StagingBuffers(std::span<const Tensor* const> like, StagingMemory& shared, const Gpu& gpu);

  /// The buffers, as device tensors.
  const std::vector<Tensor>& tensors() const { return tensors_; }

  /// Queues copies of `inputs` into the buffers, and skips null entries. Host inputs pass through
  /// the pinned block `gathered`, which grows if it is too small, unless they are large and come
  /// from `pinned`. The copies of an earlier call with the same `gathered` must have finished.
  void upload(std::span<const Tensor* const> inputs, const Streams& streams,
              const PinnedPool& pinned, StagingMemory& gathered) const;

  /// Copies the buffers to the request's outputs. It waits for the stream if any output goes to the
  /// host.
  std::vector<Tensor> download(const Request& request, const Streams& streams,
                               const PinnedPool& pinned) const;

  /// Copies only these parts to the host, waits for the stream, and returns them as views of one
  /// pinned block. Each part must be of a different buffer.
  std::vector<Tensor> download_parts(std::vector<Part> parts, const Streams& streams,
                                     const PinnedPool& pinned) const;

  /// Queues a fill of the buffers with the byte 0x55, before a capture. A graph that records an
  /// input's values as constants, or leaves an output unwritten, then fails a check of its replay.
  /// A real request may hold the same bytes, so they do not prove that a buffer is unwritten.
  void poison(const Streams& streams) const;

 private:
  std::size_t offset_of(const Tensor& buffer) const;
  /// Returns the address that corresponds to `buffer` in a host block with the same layout.
  void* host_address(const Tensor& buffer, const Handle& block) const;

  StagingMemory memory_;
  std::size_t bytes_{};
  std::vector<Tensor> tensors_;
};

}  // namespace shapelane::cuda
