#pragma once

#include "kernels/arguments.hpp"

namespace shapelane::kernels {

/// Runs the custom transformer operators of graph/fused_operators.hpp on one device, with a `run`
/// for each kind of operator. A GPU's implementation queues the work on the CUDA stream `stream`,
/// and allocates nothing, so a CUDA graph can capture it. Thread-safe.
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

/// A plain CPU implementation. Tests use it to check the graph rewrites and the CUDA kernels.
const Kernels& reference_kernels();

/// The arguments for running the norm of a `LinearNorm` separately, once the linear layer's result
/// has been written to the float32 buffer `norm.wide_output`.
inline NormArguments norm_of_sums(const LinearNormArguments& arguments) {
  return {arguments.norm.wide_output,
          {},
          arguments.norm,
          arguments.product.rows,
          arguments.product.columns};
}

}  // namespace shapelane::kernels
