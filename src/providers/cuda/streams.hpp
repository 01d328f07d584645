#pragma once

#include <memory>
#include <optional>

#include <shapelane/tensor.hpp>

#include "runtime/cuda_gpu.hpp"

namespace shapelane::cuda {

/// Owns a CUDA stream for kernels and copies, called the work stream, and orders its work with the
/// caller's stream, if the caller set `user_compute_stream`. It also allocates device memory for
/// outputs. Only the constructor makes the GPU's context current by itself. For the other calls,
/// the thread must hold a `Gpu::Current`.
///
/// Kernels and copies never go on the caller's stream: the default stream cannot be captured, and a
/// capture of any other stream would also record what the caller's other threads put on it.
class Streams {
 public:
  Streams(const Gpu& gpu, std::optional<void*> caller_stream);
  Streams(const Streams&) = delete;
  Streams& operator=(const Streams&) = delete;

  const Gpu& gpu() const { return gpu_; }
  void* work() const { return work_.get(); }
  bool has_caller_stream() const { return has_caller_stream_; }

  /// Makes the work stream wait for everything that is now queued on the caller's stream.
  void wait_for_caller() const;
  /// Makes the caller's stream wait for everything that is now queued on the work stream. Without a
  /// caller's stream, an internal stream, on which `allocate`'s tensors are freed, waits instead.
  void make_caller_wait() const;

  /// Queues a copy on the work stream. Each address may be on the host or on the device.
  void copy(void* to, const void* from, std::size_t bytes) const;
  /// Blocks until the work stream is idle.
  void synchronize() const;

  /// Allocates a device tensor for an output. Work that is queued later on the work stream may use
  /// it.
  Tensor allocate(DataType type, const Shape& shape) const;

 private:
  Gpu gpu_;
  bool has_caller_stream_;
  Handle work_;
  /// Outputs are freed on this stream, which is never captured. It is the caller's stream if there
  /// is one, and otherwise a second stream that this object owns.
  Handle outer_;
  Handle event_;
  Handle pool_;
};

}  // namespace shapelane::cuda
