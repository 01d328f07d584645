#pragma once

#include "kernels/arguments.hpp"

namespace shapelane::kernels {

/// An implementation of the fused operators on one device. A GPU's implementation queues the work
/// on `stream`, and allocates nothing, so a CUDA graph can capture it. Thread-safe.
class Kernels {
 public:
  Kernels() = default;
  Kernels(const Kernels&) = delete;
  Kernels& operator=(const Kernels&) = delete;
  virtual ~Kernels() = default;

  virtual void run(const LinearArguments& arguments, void* stream) const = 0;
  virtual void run(const LinearSumArguments& arguments, void* stream) const = 0;
  virtual void run(const LinearNormArguments& arguments, void* stream) const = 0;
  virtual void run(const NormArguments& arguments, void* stream) const = 0;
  virtual void run(const RotaryArguments& arguments, void* stream) const = 0;
  virtual void run(const AttentionArguments& arguments, void* stream) const = 0;
  virtual void run(const CachedAttentionArguments& arguments, void* stream) const = 0;
  virtual void run(const SampleArguments& arguments, void* stream) const = 0;
  virtual void run(const ReduceArguments& arguments, void* stream) const = 0;
};

/// Plain loops on the CPU, which tests hold the rewrites and the CUDA kernels to.
const Kernels& reference_kernels();

/// The `Norm` that completes a `LinearNorm` whose sums are in its wide output.
inline NormArguments norm_of_sums(const LinearNormArguments& arguments) {
  return {arguments.norm.wide_output,
          {},
          arguments.norm,
          arguments.product.rows,
          arguments.product.columns};
}

}  // namespace shapelane::kernels
