#pragma once

#include <cstddef>
#include <memory>

#include <shapelane/tensor.hpp>

#include "runtime/cuda_gpu.hpp"

namespace shapelane::cuda {

/// Host memory that every GPU copies to and from at full speed, and beside its computing. Pinning
/// is slow, so blocks are used again. They may outlive the pool. Thread-safe.
class PinnedPool {
 public:
  explicit PinnedPool(const Gpu& gpu);
  PinnedPool(const PinnedPool&) = delete;
  PinnedPool& operator=(const PinnedPool&) = delete;
  ~PinnedPool();

  Handle take(std::size_t bytes) const;
  Tensor allocate(DataType type, Shape shape) const;

  /// Whether `address` is in a block that is taken.
  bool holds(const void* address) const;

  /// False while so much is taken that callers should get copies, and not views that keep a block.
  bool can_lend() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace shapelane::cuda
