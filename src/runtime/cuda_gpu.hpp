#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "runtime/cuda_driver.hpp"

namespace shapelane::cuda {

/// Owns a CUDA object or allocation. It may be dropped on any thread.
using Handle = std::shared_ptr<void>;

int gpu_count();
std::string describe_gpu(int index);
/// As in 89, for 8.9.
int compute_capability(int index);
bool has_tf32(int index);

/// A GPU's primary context, which ONNX Runtime and the caller share. Cheap to copy.
/// The functions below need it to be `Current`.
class Gpu {
 public:
  /// Makes the context current, and gives the thread back the one that it had.
  class Current {
   public:
    explicit Current(const Gpu& gpu);
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current();
  };

  explicit Gpu(int index);

  int index() const { return index_; }

  /// A stream that the default stream does not wait for.
  Handle create_stream() const;
  Handle create_event() const;
  Handle allocate(std::size_t bytes) const;
  Handle allocate_pinned(std::size_t bytes) const;

  /// A pool for stream-ordered allocations, which keeps a little memory between them.
  Handle create_pool() const;

  /// Runs `release` with this context current. Does nothing once the driver has shut down, as it
  /// may have while the process exits.
  template <class Release>
  void clean_up(const Release& release) const {
    if (driver().push_context.unchecked(context_) == 0) {
      release();
      driver().pop_context.unchecked(nullptr);
    }
  }

  /// Takes over `object`, to pass it to `release` in `clean_up`.
  template <class Release>
  Handle own(void* object, Release release) const {
    return {object, [gpu = *this, release](void* owned) { gpu.clean_up([&] { release(owned); }); }};
  }

 private:
  int index_;
  void* context_{};
};

}  // namespace shapelane::cuda
