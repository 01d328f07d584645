#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "runtime/cuda_driver.hpp"

namespace shapelane::cuda {

/// Shared ownership of a CUDA object or allocation. The last handle may be dropped on any thread.
using Handle = std::shared_ptr<void>;

int gpu_count();
/// Returns the GPU's name, compute capability and memory size, for reports.
std::string describe_gpu(int index);
/// Returns the compute capability as one number, such as 89 for 8.9.
int compute_capability(int index);
bool has_tf32(int index);
int multiprocessor_count(int index);
/// The most shared memory that a kernel's block may ask for.
int shared_bytes_per_block(int index);

/// One GPU and its primary CUDA context, which shapelane shares with ONNX Runtime and the
/// application. It creates streams, events and memory, and is cheap to copy. The calling thread
/// must hold a `Gpu::Current` to create or allocate anything.
class Gpu {
 public:
  /// Makes a GPU's context current on this thread, and restores the previous context when
  /// destroyed.
  class Current {
   public:
    explicit Current(const Gpu& gpu);
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current();
  };

  explicit Gpu(int index);

  int index() const { return index_; }

  /// Creates a non-blocking stream, which does not synchronize with the default stream.
  Handle create_stream() const;
  Handle create_event() const;
  Handle allocate(std::size_t bytes) const;
  Handle allocate_pinned(std::size_t bytes) const;

  /// Creates a pool for stream-ordered allocations. The pool keeps up to 256 MiB of freed memory.
  Handle create_pool() const;

  /// Runs `release` with this context current. It does nothing if the driver has already shut
  /// down, which can happen while the process exits.
  template <class Release>
  void clean_up(const Release& release) const {
    if (driver().push_context.unchecked(context_) == 0) {
      release();
      driver().pop_context.unchecked(nullptr);
    }
  }

  /// Returns a handle that owns `object`. The last handle calls `release(object)` through
  /// `clean_up`.
  template <class Release>
  Handle own(void* object, Release release) const {
    return {object, [gpu = *this, release](void* owned) { gpu.clean_up([&] { release(owned); }); }};
  }

 private:
  int index_;
  void* context_{};
};

}  // namespace shapelane::cuda
