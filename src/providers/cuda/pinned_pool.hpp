#pragma once

#include <cstddef>
#include <memory>

#include <shapelane/tensor.hpp>

#include "runtime/cuda_gpu.hpp"

namespace shapelane::cuda {

/// A thread-safe pool of pinned (page-locked) host memory, which every GPU can copy to and from at
/// full speed while it computes. Pinning is slow, so released blocks are reused. A block may
/// outlive the pool.
class PinnedPool {
 public:
  explicit PinnedPool(const Gpu& gpu);
  PinnedPool(const PinnedPool&) = delete;
  PinnedPool& operator=(const PinnedPool&) = delete;
  ~PinnedPool();

  /// Returns a block of at least `bytes`, which goes back to the pool when its last handle is
  /// dropped.
  Handle acquire(std::size_t bytes) const;
  /// Returns an uninitialized tensor that owns a block.
  Tensor allocate(DataType type, Shape shape) const;

  /// Pins memory now, so that up to `count` blocks of `bytes` can later be acquired without
  /// waiting. It stops early once `allows_output_views` would be false.
  void reserve(std::size_t bytes, std::size_t count) const;

  /// True if `address` lies in a block that is in use.
  bool contains(const void* address) const;

  /// False while more than 512 MiB is in use. Callers should then get copies of their outputs,
  /// because a view would keep its block in use.
  bool allows_output_views() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace shapelane::cuda
